package shape

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDepth keeps a result well within the nesting that JSON parsers accept.
const maxDepth = 1000

var (
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

	errInvalidJSON = errors.New("a json.RawMessage holds invalid JSON; return text as a string")
)

// raw writes JSON that has not been checked yet.
func (w *writer) raw(src []byte, end int) error {
	if !jsontext.Value(src).IsValid(lenient...) {
		return errInvalidJSON
	}
	w.value(bytes.TrimSpace(src), end, 0)
	return nil
}

// whole writes all of the valid JSON value src, compact and clean, or nothing
// if it does not fit. The label is that of the member that holds it.
func (w *writer) whole(src []byte, held *label, end int) bool {
	start, done, depth := len(w.out), 0, 0 // src[done:i] needs no change and is not yet written
	for i := 0; i < len(src); {
		last := min(len(src), done+end-len(w.out))
		c := src[i]
		switch {
		case c <= ' ':
			w.out = append(w.out, src[done:i]...)
			i = skipSpace(src, i)
			done = i
			continue
		case i >= last || depth > maxDepth:
			w.out = w.out[:start]
			return false
		case c != '"':
			depth += int(nesting[c])
			if c == ',' || c == '{' {
				held = nil
			}
			i++
			continue
		}
		if n := skipPlain(src, i+1, last); n < last && src[n] == '"' && held == nil {
			i = n + 1
			continue
		}

		w.out = append(w.out, src[done:i]...)
		done = stringEnd(src, i)
		t := w.decode(src[i:done], held, end)
		if !w.wholeText(t, end) {
			w.out = w.out[:start]
			return false
		}
		if i, held = skipSpace(src, done), nil; i < len(src) && src[i] == ':' {
			held = labelOf(t.bytes)
		}
		i = done
	}
	w.out = append(w.out, src[done:]...)
	return true
}

// decode reads as much of a JSON string as could be shown before end.
func (w *writer) decode(literal []byte, held *label, end int) text {
	n := reach(end - len(w.out))
	inner := literal[1 : len(literal)-1]
	if head := inner[:min(n, len(inner))]; bytes.IndexByte(head, '\\') < 0 {
		return text{bytes: head, partial: len(head) < len(inner), label: held}
	}
	head := literal[:min(len(`\u0000`)*n, len(literal))]
	// The only errors are a missing end and bad Unicode, which becomes U+FFFD.
	w.scratch, _ = jsontext.AppendUnquote(w.scratch[:0], head)
	return text{bytes: w.scratch, partial: len(head) < len(literal), label: held}
}

// textSize returns the length of the text that a JSON string stands for, before
// any cut.
func textSize(literal []byte) int {
	if size, ok := earlierCut(literal, "bytes"); ok {
		return size
	}
	size := len(literal) - len(`""`)
	for {
		i := bytes.IndexByte(literal, '\\')
		if i < 0 {
			return size
		}
		written, meant := len(`\n`), 1
		if literal[i+1] == 'u' {
			code, _ := strconv.ParseInt(string(literal[i+2:i+6]), 16, 32)
			written, meant = len(`\u0000`), utf8.RuneLen(rune(code))
			if utf16.IsSurrogate(rune(code)) {
				meant = utf8.UTFMax / 2
			}
		}
		size -= written - meant
		literal = literal[i+written:]
	}
}

// The functions below step through JSON that is known to be valid, in place:
// a decoder would check it again at each level, or copy it.

var nesting = [256]int8{'[': 1, '{': 1, ']': -1, '}': -1}

func skipSpace(src []byte, i int) int {
	for i < len(src) && src[i] <= ' ' {
		i++
	}
	return i
}

// stringEnd returns the position after the string that starts at src[i].
func stringEnd(src []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(src[i+1:], '"')
		j := i
		for src[j-1] == '\\' {
			j--
		}
		if (i-j)%2 == 0 {
			return i + 1
		}
	}
}

// nextEntry splits the rest of an array or object, from its opening bracket or
// a separator on, into the next name or value and what follows. At the closing
// bracket, the entry is empty.
func nextEntry(src []byte) (entry, rest []byte) {
	for i, depth := 1, 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '"':
			i = stringEnd(src, i) - 1
		case depth == 0 && (c == ',' || c == ':' || nesting[c] < 0):
			return bytes.TrimSpace(src[1:i]), src[i:]
		default:
			depth += int(nesting[c])
		}
	}
	return nil, nil
}
