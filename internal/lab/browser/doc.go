// Package browser tests the approval console in headless Chromium, against
// servers that the tests start on loopback.
//
// The tests look for Chromium on PATH. Without it they skip, or fail if CI is
// set. With -shots DIR they also save a picture of every page, at desktop and
// phone width, light and dark.
package browser
