package ledger

import (
	"cmp"
	"encoding/binary"
	"errors"
	"time"

	"github.com/toolgate/toolgate/internal/loop"
)

// The head and the memo are read and written by every call, so they are
// binary. Each lists its fields once, for both directions.

// A head is the part of a session that every step needs.
type head struct {
	Nonce               string // empty if the session does not exist
	Agent, User, Tenant string
	Touched             int // in Unix milliseconds, as are all times here
	Expires             int // when the last of its approvals does
	Turns               int // ever taken

	PromptNo   int
	PromptKey  string // digest of the history up to the last user message
	History    int    // messages whose text has been taken in,
	HistoryKey string // and their digest
	Context    int    // bytes in the conversation, to estimate unreported usage
	Prompt     loop.Prompt

	Untrusted string     // what first brought in untrusted text
	Sources   [pools]int // chunks of trusted text ever kept

	Open     string // the stored turn that holds the session
	Step     int    // new with each change to an open turn: whoever missed one has lost the turn
	Deadline int    // the open turn is busy until then; zero if it is idle
	Paused   bool   // the host was told of the open turn, and must finish it
	Last     string // the turn that was reopened last,
	Repeat   int    // and with what Intent, unless another turn has followed
	Run      string // the turn that the saved request led to
	Listed   bool   // it has a waiting record
	Deferred int    // calls
	Unknown  int    // calls not yet settled
}

func (h *head) fields(c *codec) {
	c.strings(&h.Nonce, &h.Agent, &h.User, &h.Tenant, &h.PromptKey, &h.HistoryKey,
		&h.Prompt.Stuck, &h.Untrusted, &h.Open, &h.Last, &h.Run)
	c.ints(&h.Touched, &h.Expires, &h.Turns, &h.PromptNo, &h.History, &h.Context,
		&h.Prompt.Turns, &h.Prompt.Calls, &h.Prompt.Tokens, &h.Prompt.News, &h.Prompt.Warned, &h.Prompt.Refused, &h.Prompt.Replays,
		&h.Sources[systemPool], &h.Sources[userPool], &h.Sources[resultPool],
		&h.Step, &h.Deadline, &h.Repeat, &h.Deferred, &h.Unknown)
	c.bool(&h.Paused)
	c.bool(&h.Listed)
}

func (h *head) encode() []byte {
	c := newEncoder(128 + len(h.Agent) + len(h.User) + len(h.Tenant))
	h.fields(&c)
	return c.out
}

func (h *head) decode(value []byte) error {
	*h = head{}
	c := newDecoder(value)
	h.fields(&c)
	return c.err
}

// lapsed reports whether the open turn's process must be taken for dead.
func (h *head) lapsed(now time.Time) bool { return h.Deadline != 0 && millis(now) >= h.Deadline }

// idleSince returns when the session was last of use. One that waits for
// people is of use until their time is up.
func (h *head) idleSince() int {
	if h.Open != "" || h.Deferred > 0 {
		return max(h.Touched, h.Expires)
	}
	return h.Touched
}

func millis(t time.Time) int { return int(t.UnixMilli()) }

// A memo is what a session knows of the calls that share a signature.
type memo struct {
	PromptNo  int // the prompt that the next three fields speak of
	Trace     loop.Trace
	Succeeded bool
	Rejected  bool

	Unknown  int    // calls not yet settled
	RetryKey string // the idempotency key of an attempt that failed
	Joined   string // the approval that a deferred one waits for
	Standing bool   // the user has approved it for the whole session
}

func (m *memo) fields(c *codec) {
	c.strings(&m.Trace.Results, &m.RetryKey, &m.Joined)
	c.ints(&m.PromptNo, &m.Trace.Streak, &m.Trace.News, &m.Unknown)
	c.bool(&m.Succeeded)
	c.bool(&m.Rejected)
	c.bool(&m.Standing)
}

func (x *tx) memo(key string, promptNo int) (m memo) {
	c := newDecoder(x.get(key))
	m.fields(&c)
	x.fail(c.err)
	if m.PromptNo != promptNo {
		m.PromptNo, m.Trace, m.Succeeded, m.Rejected = promptNo, loop.Trace{}, false, false
	}
	return m
}

func (x *tx) saveMemo(key string, m memo) {
	c := newEncoder(24 + len(m.Trace.Results))
	m.fields(&c)
	x.put(key, c.out)
}

// A codec writes fields to out, if it has one, or else reads them from in. A
// record is its format, then varints and strings preceded by their length.
type codec struct {
	out  []byte
	in   []byte
	text string // in, copied once for all the strings to share
	at   int
	err  error
}

var errDamaged = errors.New("toolgate: a session record is damaged")

func newEncoder(size int) codec { return codec{out: append(make([]byte, 0, size), format)} }

// newDecoder returns a codec that reads value, and leaves all fields zero if that is empty.
func newDecoder(value []byte) codec {
	if len(value) == 0 {
		return codec{}
	}
	return codec{in: value, text: string(value), at: 1, err: checkFormat(int(value[0]))}
}

func (c *codec) ints(fields ...*int) {
	if out := c.out; out != nil {
		for _, p := range fields {
			out = binary.AppendVarint(out, int64(*p))
		}
		c.out = out
		return
	}
	for _, p := range fields {
		*p = c.varint()
	}
}

func (c *codec) strings(fields ...*string) {
	if out := c.out; out != nil {
		for _, p := range fields {
			out = append(binary.AppendVarint(out, int64(len(*p))), *p...)
		}
		c.out = out
		return
	}
	for _, p := range fields {
		n := c.varint()
		if n < 0 || n > len(c.in)-c.at {
			c.err, n = cmp.Or(c.err, errDamaged), 0
		}
		*p, c.at = c.text[c.at:c.at+n], c.at+n
	}
}

func (c *codec) varint() int {
	v, n := binary.Varint(c.in[c.at:])
	if n <= 0 && len(c.in) > 0 {
		c.err = cmp.Or(c.err, errDamaged)
	}
	c.at += max(n, 0)
	return int(v)
}

func (c *codec) bool(p *bool) {
	n := 0
	if *p {
		n = 1
	}
	c.ints(&n)
	*p = n != 0
}
