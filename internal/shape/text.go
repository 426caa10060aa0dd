package shape

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/markup"
)

// lookahead is the furthest that any rule reads before it decides. Of a text
// that was read only in part, so many bytes at the end are never shown: they
// could be the start of a credential.
const lookahead = 2 << 10

// reach is how much of a text is read to fill room bytes. Masks can shorten it.
func reach(room int) int { return 2*max(room, 0) + 2*lookahead }

// A text is the content of a string, or the start of it.
type text struct {
	bytes   []byte
	partial bool
	label   *label // what the member that holds it is called, if that is a credential
	masked  func(from, to int)
}

// Secrets calls found with the bounds of each part of s that would be masked, in order.
func Secrets(s string, found func(from, to int)) {
	text{bytes: []byte(s), masked: found}.appendClean(nil, maxLimit)
}

// writeText writes s as a JSON string, cut if it must be.
func writeText[S string | []byte](w *writer, s S, end int) {
	n := min(len(s), reach(end-len(w.out)))
	w.scratch = append(w.scratch[:0], s[:n]...)
	if t := (text{bytes: w.scratch, partial: n < len(s)}); !w.wholeText(t, end) {
		w.cutText(t, len(s), end)
	}
}

// wholeText writes all of t, or nothing if it does not fit.
func (w *writer) wholeText(t text, end int) bool {
	if t.partial {
		return false
	}
	out, ok := t.appendClean(append(w.out, '"'), end-1)
	if out = append(out, '"'); !ok {
		out = out[:len(w.out)]
	}
	w.out = out
	return ok
}

// cutText writes the start of t and a marker that states size.
func (w *writer) cutText(t text, size, end int) {
	marker := append(appendCut(make([]byte, 0, cutRoom), size, "bytes"), '"')
	w.out, _ = t.appendClean(append(w.out, '"'), end-len(marker))
	w.out = append(w.out, marker...)
}

// appendClean appends t escaped, masked and inert, as far as end allows, and
// reports whether that was all of it.
func (t text) appendClean(out []byte, end int) ([]byte, bool) {
	s, stop := t.bytes, len(t.bytes)
	if t.partial {
		stop = max(0, stop-lookahead)
	}
	var asString string // made at most once, for the markup package
	var secret span     // the next credential, once it is known
	if t.label != nil {
		secret = t.label.value(s, 0)
	}

	for done, i := 0, 0; ; { // s[done:i] is plain and not yet appended
		last := min(stop, done+max(0, end-len(out)))
		if secret.found() {
			last = min(last, secret.from)
		}
		i = skipPlain(s, i, last)

		var insert string
		next := i + 1
		switch {
		case i > last || i == last && (!secret.found() || i < secret.from):
			n := done + cutPoint(s[done:], max(0, last-done))
			return append(out, s[done:n]...), n == len(s) && len(out)+n-done <= end
		case secret.found() && i == secret.from:
			if insert, next, secret = Mask, secret.to, (span{}); t.masked != nil {
				t.masked(i, next)
			}
		case s[i] < utf8.RuneSelf && escapes[s[i]] != "":
			insert = escapes[s[i]]
		case s[i] == '<' || s[i] == '[' || s[i] >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(s[i:])
			if r == utf8.RuneError && size == 1 {
				insert = string(utf8.RuneError)
				break
			}
			if asString == "" {
				asString = string(s)
			}
			at := markup.NameAt(asString[i:])
			if at == 0 {
				i += size
				continue
			}
			if i += at; i > last {
				continue
			}
			insert, next = inert, i
		default:
			if found := findSecret(s, i); found.found() {
				secret = secret.join(found)
			}
			if !secret.found() || i < secret.from {
				i++
			}
			continue
		}

		out = append(out, s[done:i]...)
		if len(out)+len(insert) > end {
			return out, false
		}
		out = append(out, insert...)
		done, i = next, next
	}
}

// cutPoint moves a cut at s[n] back until it splits no character and no number
// of a readable length.
func cutPoint(s []byte, n int) int {
	if n == len(s) {
		return n
	}
	for i := n - 1; i >= max(0, n-utf8.UTFMax); i-- {
		if _, size := utf8.DecodeRune(s[i:]); i+size > n {
			return i
		}
	}
	const numeral, longest = "0123456789.,", 64
	if bytes.IndexFunc(s[n:min(n+2, len(s))], func(r rune) bool { return '0' <= r && r <= '9' }) >= 0 && bytes.ContainsAny(s[n:n+1], numeral) {
		if i := len(bytes.TrimRight(s[:n], numeral)); n-i <= longest {
			return i
		}
	}
	return n
}

var escapes = func() (table [utf8.RuneSelf]string) {
	for c := range ' ' {
		table[c] = fmt.Sprintf(`\u%04x`, c)
	}
	table['"'], table['\\'] = `\"`, `\\`
	table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = `\b`, `\f`, `\n`, `\r`, `\t`
	return table
}()

// always is the trigger bit of bytes that need a look whatever follows them.
const always = 1 << 63

// triggers holds, for each of three bytes in a row, a bit for each rule whose
// prefix has that byte there. Text in which no bit survives is plain.
var triggers = func() (t [3][256]uint64) {
	for c := range 256 {
		if c >= utf8.RuneSelf || escapes[c] != "" {
			t[0][c] = always
		}
		t[1][c], t[2][c] = always, always
	}
	for _, c := range []byte(markup.Openers) {
		t[0][c] = always
	}
	for n, r := range rules {
		for i := range t {
			t[i][r.prefix[i]] |= 1 << (n % 63)
		}
	}
	return t
}()

// skipPlain returns the first position from i on that needs a look, or else
// the first that starts a character at or after last.
func skipPlain(s []byte, i, last int) int {
	for i < last {
		for fast := min(last, len(s)-2); i < fast; i++ {
			if triggers[0][s[i]]&triggers[1][s[i+1]]&triggers[2][s[i+2]] != 0 {
				if s[i] < utf8.RuneSelf {
					return i
				}
				break
			}
		}
		switch {
		case i == last:
		case s[i] >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(s[i:])
			if size == 1 || r == '｜' {
				return i
			}
			i += size
		case triggers[0][s[i]]&always != 0:
			return i
		default:
			i++
		}
	}
	return i
}
