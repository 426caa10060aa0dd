// Keeps the parts of a page that are marked data-live up to date. What a
// person types, and what a vote is cast on, are never among them.
"use strict";

const address = document.currentScript.dataset.poll;
const interval = 3000;

// patch makes an element like a fresh one. It keeps the nodes that stay, and
// with them the focus. A node with an id only ever stands for that id.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) {
    if (child.id && !ids.has(child.id)) child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const kept = child.id && [...old.children].find((c) => c.id === child.id);
    while (kept && next !== kept) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (next?.nodeName === child.nodeName && next.id === child.id) {
      patch(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) {
    const rest = next.nextSibling;
    next.remove();
    next = rest;
  }
}

// Unlike fetch, XMLHttpRequest parses a page without a sink that the CSP forbids.
function poll() {
  const request = new XMLHttpRequest();
  request.open("GET", address);
  request.responseType = "document";
  request.timeout = 30000;
  request.onloadend = () => {
    setTimeout(poll, document.hidden ? 5 * interval : interval);
    const parts = (request.status === 200 && request.response?.querySelectorAll("[data-live]")) || [];
    document.getElementById("offline").hidden = parts.length > 0;
    if (parts.length === 0) return;
    document.title = request.response.title;
    for (const part of parts) patch(document.getElementById(part.id), part);
  };
  request.send();
}

setTimeout(poll, interval);
