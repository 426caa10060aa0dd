package args

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/maphash"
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

// Hash returns a hash of Canonical(v) that nobody outside the process can predict.
func Hash(v any) uint64 {
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	*buf = appendValue((*buf)[:0], v)
	return maphash.Bytes(seed, *buf)
}

var seed = maphash.MakeSeed()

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
		return appendObject(b, v)
	}
	return append(b, "null"...)
}

func appendObject(b []byte, object map[string]any) []byte {
	type member struct {
		head  uint64 // the name's first bytes, which mostly decide the order
		name  string
		value any
	}
	var few [8]member
	members := slices.Grow(few[:0], len(object))
	for name, value := range object {
		var head [8]byte
		copy(head[:], name)
		members = append(members, member{binary.BigEndian.Uint64(head[:]), name, value})
	}
	slices.SortFunc(members, func(x, y member) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return strings.Compare(x.name, y.name)
	})
	b = append(b, '{')
	for i, m := range members {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendValue(append(appendString(b, m.name), ':'), m.value)
	}
	return append(b, '}')
}

// The characters that have a short escape, and the letter of each.
const (
	escapedBytes  = "\"\\\b\f\n\r\t"
	escapeLetters = `"\bfnrt`
)

func appendString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	if need := len(s) + len(s)/4; need > cap(b)-len(b) {
		b = slices.Grow(b, max(need, len(b))) // append grows a large buffer in many small steps
	}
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
