package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"unicode/utf8"

	"github.com/sashabaranov/go-openai"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Conversation is one recording.
type Conversation struct {
	Line     int    // on which it starts or, with Err, is faulty
	ID       string // if it has one
	Tools    []Definition
	Messages []openai.ChatCompletionMessage
	Err      error // why it could not be read
}

// Read returns the conversations in r, holding one at a time. The text is
// JSON or JSON Lines, and may be gzipped. A conversation is an object with
// "messages", an array of messages, or a run of messages on their own; an
// array may also hold conversations. One that is faulty has an Err, and the
// sequence goes on.
func Read(r io.Reader) iter.Seq[Conversation] { return read(r, MaxBytes) }

func read(r io.Reader, limit int) iter.Seq[Conversation] {
	return func(yield func(Conversation) bool) {
		text, err := unpack(r)
		if err != nil {
			yield(Conversation{Line: 1, Err: err})
			return
		}
		var loose Conversation // of messages that stand on their own
		size, more := 0, true
		flush := func() {
			if loose.Line > 0 {
				more = yield(loose)
			}
			loose, size = Conversation{}, 0
		}
		(&splitter{in: text, limit: limit}).split(func(p piece) bool {
			c, alone := decode(p)
			// A line that cannot be read, among messages, was one of them.
			if !alone && (c.Err == nil || loose.Line == 0) {
				flush()
				more = more && yield(c)
				return more
			}
			if size += len(p.text); size > limit && c.Err == nil {
				c = Conversation{Line: loose.Line, Err: errTooLarge}
			}
			switch {
			case loose.Err != nil:
			case loose.Line == 0 || c.Err != nil:
				loose = c
			default:
				loose.Messages = append(loose.Messages, c.Messages...)
			}
			return true
		})
		flush()
	}
}

func unpack(r io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReader(r)
	r = in
	switch magic, err := in.Peek(2); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case string(magic) == "\x1f\x8b":
		if r, err = gzip.NewReader(in); err != nil {
			return nil, fmt.Errorf("the gzip data cannot be read: %w", err)
		}
	}
	return bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10), nil
}

// decode reads a conversation, or a message that stands alone.
func decode(p piece) (c Conversation, alone bool) {
	var r recording
	err := p.err
	switch {
	case err != nil:
	case p.text[0] != '[' && p.text[0] != '{':
		line, _, _ := bytes.Cut(p.text, []byte{'\n'})
		err = fmt.Errorf("expected a JSON object or array, but found %q", bytes.TrimSpace(line))
	case !utf8.Valid(p.text):
		err = errors.New("the text is not UTF-8: save it as UTF-8")
	case p.text[0] == '[':
		err = json.Unmarshal(p.text, &r.Messages)
	default:
		if err = json.Unmarshal(p.text, &r); err == nil && r.Messages == nil && r.Role != nil {
			alone, r = true, recording{Messages: make([]message, 1)}
			err = json.Unmarshal(p.text, &r.Messages[0])
		}
	}
	if err == nil {
		c, err = r.conversation()
	}
	c.Line = p.line
	if err != nil {
		offset, cause := locate(err)
		c.Line += bytes.Count(bytes.TrimSpace(p.text[:min(offset, int64(len(p.text)))]), []byte{'\n'})
		c.Err = cause
	}
	return c, alone
}

// locate returns where encoding/json met an error, and the error in the terms of the file.
func locate(err error) (offset int64, cause error) {
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return e.Offset, fmt.Errorf("invalid JSON: %w", err)
	}
	e, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return 0, err
	}
	what, want := "a message", "an object"
	if e.Field != "" {
		what = fmt.Sprintf("%q", e.Field)
	}
	switch e.Type.Kind() {
	case reflect.String:
		want = "a string"
	case reflect.Slice:
		want = "an array"
	}
	return e.Offset, fmt.Errorf("%s has a JSON %s where %s belongs", what, e.Value, want)
}
