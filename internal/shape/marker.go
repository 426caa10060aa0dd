package shape

import (
	"bytes"
	"strconv"
	"strings"
)

// Mask stands where a credential was.
const Mask = markerHead + "secret masked]"

const (
	markerHead = "[toolgate: "
	inert      = markerHead + "inert]"
	cutWord    = markerHead + "cut"
	cutHead    = "…" + cutWord

	// cutRoom holds any cut marker as an array element or an object member.
	cutRoom = len(`,"` + cutHead + ` from 1234567890123 members]":null`)
)

// Marked reports whether the text carries a mask, a cut marker or markup made
// inert, so that writing it back would destroy data.
func Marked(canonicalJSON string) bool {
	return strings.Contains(canonicalJSON, markerHead) &&
		(strings.Contains(canonicalJSON, Mask) || strings.Contains(canonicalJSON, inert) || strings.Contains(canonicalJSON, cutWord))
}

// appendCut appends a cut marker. A size of zero is not known.
func appendCut(b []byte, size int, unit string) []byte {
	b = append(b, cutHead...)
	if size > 0 {
		b = strconv.AppendInt(append(b, " from "...), int64(size), 10)
		b = append(append(b, ' '), unit...)
	}
	return append(b, ']')
}

// appendCutEntry ends the array or object that b leaves open with a cut marker.
func appendCutEntry(b []byte, size int, object, first bool) []byte {
	if !first {
		b = append(b, ',')
	}
	if object {
		return append(appendCut(append(b, '"'), size, "members"), `":null}`...)
	}
	return append(appendCut(append(b, '"'), size, "items"), `"]`...)
}

// earlierCut returns the size in the cut marker that a JSON string ends with.
func earlierCut(literal []byte, unit string) (size int, ok bool) {
	if !bytes.HasSuffix(literal, []byte(`]"`)) {
		return 0, false
	}
	_, rest, ok := bytes.Cut(literal[max(0, len(literal)-cutRoom):], []byte(cutHead))
	if !ok || string(rest) == `]"` {
		return 0, ok && unit != "bytes"
	}
	digits := strings.TrimSuffix(strings.TrimPrefix(string(rest), " from "), " "+unit+`]"`)
	size, err := strconv.Atoi(digits)
	return size, err == nil && size > 0 && len(digits) <= 13
}
