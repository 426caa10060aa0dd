// Package provenance answers one question: did a value come from text that
// the host trusts?
package provenance

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// ChunkBytes bounds one piece of kept text.
	ChunkBytes = 16 << 10
	// Neighbouring chunks share this much, so that a value of up to this
	// size is whole in one of them.
	overlap = 1 << 10
	// cutEdge marks where text was cut, here and in results: nothing that
	// touches it is whole.
	cutEdge = '…'
)

// Chunks splits text into at most the last n pieces of up to ChunkBytes.
func Chunks(text string, n int) [][]byte {
	const stride = ChunkBytes - overlap - 4*utf8.UTFMax
	var chunks [][]byte
	count := (len(text) + stride - 1) / stride
	for i := max(0, count-n); i < count; i++ {
		from, to := i*stride, min(i*stride+stride+overlap+2*utf8.UTFMax, len(text))
		chunk := make([]byte, 0, to-from+2*utf8.UTFMax)
		if from > 0 {
			chunk = utf8.AppendRune(chunk, cutEdge)
		}
		if chunk = append(chunk, text[from:to]...); to < len(text) {
			chunk = utf8.AppendRune(chunk, cutEdge)
		}
		chunks = append(chunks, chunk)
	}
	return chunks
}

// A Source is trusted text, with the arguments that the model gave to get it.
type Source struct {
	text string
	echo string // in lower case
}

// Message returns the Source for a chunk of system or user messages.
func Message(text string) Source { return Source{text: text} }

// Result returns the Source for a trusted result as the model was shown it.
func Result(arguments, content string) Source {
	return Source{text: scalars(content, "/result"), echo: strings.ToLower(scalars(arguments, ""))}
}

// Vouches reports whether value appears whole in the Source, and the model
// put neither it nor an address within it there itself.
func (s Source) Vouches(value string) bool {
	if !Whole(s.text, value) || s.echoes(value) {
		return false
	}
	for token := range strings.FieldsSeq(value) {
		if strings.ContainsAny(strings.TrimFunc(token, notInWord), joiners) && s.echoes(token) {
			return false
		}
	}
	return true
}

// echoes reports whether every word of text was in the model's arguments.
func (s Source) echoes(text string) bool {
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), notInWord) {
		if !strings.Contains(s.echo, word) {
			return false
		}
	}
	return true
}

func notInWord(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }

// scalars returns the keys, strings and numbers at or beneath one member of a
// JSON object (or all of it), unescaped, a line each.
func scalars(document string, member jsontext.Pointer) string {
	var text strings.Builder
	dec := jsontext.NewDecoder(strings.NewReader(document), jsontext.AllowDuplicateNames(true))
	inside := member == ""
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return text.String()
		}
		kind := token.Kind()
		if _, n := dec.StackIndex(dec.StackDepth()); member != "" && dec.StackDepth() == 1 && kind == '"' && n%2 == 1 {
			inside = dec.StackPointer() == member
		} else if inside && (kind == '"' || kind == '0') {
			text.WriteString(token.String())
			text.WriteByte('\n')
		}
	}
}
