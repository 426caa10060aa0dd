package args

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Canonical returns the one text of a parsed value: keys sorted by their bytes,
// no spaces, only the escapes that JSON demands, and numbers exact and normalised.
func Canonical(v any) string {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	*buf = appendValue((*buf)[:0], v)
	return string(*buf)
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func appendValue(b []byte, v any) []byte {
	switch v := v.(type) {
	case string:
		return appendString(b, v)
	case json.Number:
		return append(b, v...)
	case bool:
		return strconv.AppendBool(b, v)
	case []any:
		b = append(b, '[')
		for i, element := range v {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendValue(b, element)
		}
		return append(b, ']')
	case map[string]any:
		var few [16]string
		names := slices.Grow(few[:0], len(v))
		for name := range v {
			names = append(names, name)
		}
		slices.Sort(names)
		b = append(b, '{')
		for i, name := range names {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendValue(append(appendString(b, name), ':'), v[name])
		}
		return append(b, '}')
	}
	return append(b, "null"...)
}

// The characters that have a short escape, and the letter of each.
const (
	escapedBytes  = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

func appendString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b = append(b, s[start:i]...)
		start = i + 1
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			b = append(b, '\\', escapeLetters[short])
		} else {
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(append(b, s[start:]...), '"')
}
