package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/provenance"
	"github.com/toolgate/toolgate/internal/wire"
)

// Trusted text is kept in rings, one per kind, so that a flood of results
// cannot push out what the user said. Text that has left its ring vouches for
// nothing any more, which errs towards asking.
type pool int

const (
	userPool pool = iota
	systemPool
	resultPool
	pools

	poolSlots = 256
)

// What can bring in untrusted text, other than a tool. No tool name has a space.
const (
	fromHistory = "the earlier history"
	fromUser    = "the user's messages"
)

// maxTargets bounds the search for one call. Any further values count as unsourced.
const maxTargets = 256

// eachText calls fn with the text of a message, or of each of its parts.
func eachText(m *openai.ChatCompletionMessage, fn func(string)) {
	fn(m.Content)
	for _, part := range m.MultiContent {
		fn(part.Text)
	}
}

func holdsResults(history []openai.ChatCompletionMessage) bool {
	return slices.ContainsFunc(history, func(m openai.ChatCompletionMessage) bool {
		return m.Role == openai.ChatMessageRoleTool || m.Role == openai.ChatMessageRoleFunction
	})
}

type historyDigests struct {
	seen   string // of the messages that an earlier Begin covered
	prompt string // up to the last user message
	all    string
	bytes  int
}

func digestHistory(history []openai.ChatCompletionMessage, seen int) (d historyDigests) {
	promptEnd := len(history)
	for promptEnd > 0 && history[promptEnd-1].Role != openai.ChatMessageRoleUser {
		promptEnd--
	}
	if promptEnd == 0 {
		promptEnd = len(history)
	}
	hash := sha256.New()
	var buf []byte
	write := func(text string) { buf = append(binary.AppendUvarint(buf, uint64(len(text))), text...) }
	sum := func() string { return string(hash.Sum(nil)[:16]) }
	for i := 0; ; i++ {
		if i == seen {
			d.seen = sum()
		}
		if i == promptEnd {
			d.prompt = sum()
		}
		if i == len(history) {
			d.all = sum()
			return d
		}
		m := &history[i]
		buf = buf[:0]
		write(m.Role)
		eachText(m, write)
		for _, part := range m.MultiContent {
			if part.ImageURL != nil {
				write(part.ImageURL.URL)
			}
		}
		hash.Write(buf)
		d.bytes += wire.Size(*m)
	}
}

// keepMessages keeps the text of system and user messages.
func (t *Turn) keepMessages(messages []openai.ChatCompletionMessage) {
	var texts [pools][]string
	for i := range messages {
		p := systemPool
		switch role := messages[i].Role; {
		case role == openai.ChatMessageRoleUser && t.session.UntrustedPrompts:
			t.taint(fromUser)
			continue
		case role == openai.ChatMessageRoleUser:
			p = userPool
		case role != openai.ChatMessageRoleSystem && role != openai.ChatMessageRoleDeveloper:
			continue
		}
		eachText(&messages[i], func(text string) { texts[p] = append(texts[p], text) })
	}
	for p := range pools {
		for _, chunk := range provenance.Chunks(strings.Join(texts[p], "\n"), poolSlots) {
			t.keep(p, chunk)
		}
	}
}

// keepResult keeps a trusted result with the arguments that it might echo.
func (t *Turn) keepResult(arguments, content string) {
	if len(arguments) <= provenance.ChunkBytes {
		value := append(make([]byte, 0, len(arguments)+1+len(content)), arguments...)
		t.keep(resultPool, append(append(value, 0), content...)) // JSON holds no zero byte
	}
}

func (t *Turn) keep(p pool, value []byte) {
	t.put(t.keys.source(p, t.head.Sources[p]), value)
	t.head.Sources[p]++
}

func (t *Turn) taint(from string) {
	if t.head.Untrusted == "" {
		t.head.Untrusted = from
	}
}

// Untrusted names what first brought untrusted text into the session, if anything has.
func (t *Turn) Untrusted() string {
	if t.head.Untrusted == "" && t.session.UntrustedPrompts {
		return fromUser
	}
	return t.head.Untrusted
}

// Unsourced returns those of values that no trusted text vouches for.
func (t *Turn) Unsourced(ctx context.Context, values []string) ([]string, error) {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	n := min(len(values), maxTargets)
	missing, excess := values[:n:n], values[n:]
	for p := range pools {
		if p == userPool && t.session.UntrustedPrompts {
			continue
		}
		// The newest text is the likeliest source, so read a little of it first.
		next, oldest := t.head.Sources[p], max(0, t.head.Sources[p]-poolSlots)
		for page := 1; next > oldest && len(missing) > 0; page *= 4 {
			var keys []string
			for ; next > oldest && len(keys) < page; next-- {
				keys = append(keys, t.keys.source(p, next-1))
			}
			rows, err := t.ledger.Store.Get(ctx, keys...)
			if err != nil {
				return nil, err
			}
			for i := 0; i < len(rows) && len(missing) > 0; i++ {
				missing = slices.DeleteFunc(missing, sourceOf(p, rows[i].Value).Vouches)
			}
		}
	}
	return append(missing, excess...), nil
}

func sourceOf(p pool, value []byte) provenance.Source {
	if p != resultPool {
		return provenance.Message(string(value))
	}
	arguments, content, _ := bytes.Cut(value, []byte{0})
	return provenance.Result(string(arguments), string(content))
}
