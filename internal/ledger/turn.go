package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/store"
)

// A Reply is one answer of the model.
type Reply struct {
	ID      string // the provider's; empty if the reply must count as new
	Message openai.ChatCompletionMessage
	Calls   []Call
	Tokens  int // as reported; zero if they were not
	// Request, if set, encodes what a Run needs to go on after a pause.
	Request func() ([]byte, error)
}

// A Turn takes one Reply through the state machine. It is not safe for
// concurrent use. Any step may return ErrMoved.
type Turn struct {
	Reply
	progress

	tx
	session   Session
	keys      sessionKeys
	headKey   string
	recordKey string // if the turn is keyed
	head      head
	encoded   []byte   // the head as it was last read or written,
	decoded   head     // and what that says
	wanted    []string // room for keys
	undo      []undo
	limit     *Stop // what the budget is expected to say,
	fit       int   // and of which calls on
	tried     int   // the Step of our last commit, which may have failed
	resumed   bool  // it was taken over from the Store for the host
}

// progress is the part of a Turn that a failed step must leave as it was.
type progress struct {
	// Name identifies the turn among those of all sessions.
	Name string
	// Spent is the tokens that starting the turn charged, in this process.
	Spent int

	key     string // among the session's stored turns
	keyed   bool   // the key comes from the reply's ID
	started bool
	stored  bool
	adopted bool // it was read from the Store
	ended   bool // the host or a fault answered the last calls, not the model's conduct
	closed  bool
	step    int // the head's Step, when we last saw or changed it
	lease   int // the head's Deadline, likewise
	next    int // the calls before this one are answered
}

type undo struct {
	call  *Call
	state State
}

// record is a stored turn.
type record struct {
	Name    string                       `json:"name"`
	Message openai.ChatCompletionMessage `json:"message"`
	Calls   []Call                       `json:"calls"`
}

// ErrMoved means that a step did nothing, because another process has moved
// the turn on. The Turn now is as that process left it, and work can go on.
var ErrMoved = errors.New("toolgate: the turn has moved on")

// Turns are large, and nearly all live for microseconds.
var turns = sync.Pool{New: func() any { return new(Turn) }}

// NewTurn returns an empty Turn of a session. Fill in its Reply, and Start it.
func (l *Ledger) NewTurn(s Session) *Turn {
	t := turns.Get().(*Turn)
	t.ledger, t.session, t.keys = l, s, sessionKeys(segment(s.ID))
	t.headKey = t.keys.head()
	return t
}

// Release lets the memory of a Turn and its Calls be used again. It is optional.
func (t *Turn) Release() {
	calls, undo, ops, wanted := Recycle(t.Calls), Recycle(t.undo), Recycle(t.ops), Recycle(t.wanted)
	*t = Turn{}
	t.Calls, t.undo, t.ops, t.wanted = calls, undo, ops, wanted
	turns.Put(t)
}

// Recycle empties a slice so that it holds on to nothing, and drops a long one.
func Recycle[T any](s []T) []T {
	if cap(s) > 16 {
		return nil
	}
	clear(s[:cap(s)])
	return s[:0]
}

// Start begins the work on the Reply, or finds that it was stored before.
// After ErrPaused, t is the turn that is in the way. After any other error
// it is still good for Abort.
func (t *Turn) Start(ctx context.Context) error {
	keys := make([]string, 0, 4)
	for i := range t.Calls {
		c := &t.Calls[i]
		c.pos, c.Memo = i, t.keys.memo(c.Signature)
		if i < maxBatch && !slices.Contains(keys, c.Memo) {
			keys = append(keys, c.Memo)
		}
	}
	if t.ID != "" && len(t.Calls) > 0 {
		t.key, t.keyed = t.fingerprint(), true
		t.recordKey = t.keys.turn(t.key)
		keys = append(keys, t.recordKey)
	}
	if err := t.attach(ctx, keys...); err != nil {
		return err
	}
	if t.storedBefore() {
		t.resumed = true
		return t.reload(ctx)
	}
	prompt := t.head.Prompt
	t.fit, t.limit = t.spend(&prompt)

	err := t.makeWay(ctx)
	if errors.Is(err, ErrPaused) {
		t.key, t.keyed = t.head.Open, false
		if reloadErr := t.reload(ctx); reloadErr != nil || t.closed {
			return cmp.Or(reloadErr, ErrBusy)
		}
	}
	return err
}

// fingerprint identifies a reply by its ID and calls.
func (r *Reply) fingerprint() string {
	text := append(make([]byte, 0, 256), r.ID...)
	for i := range r.Calls {
		text = append(append(append(text, 0), r.Calls[i].ID...), r.Calls[i].Signature[:]...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

func (t *Turn) storedBefore() bool { return t.keyed && len(t.get(t.recordKey)) > 0 }

// spend charges the reply to a prompt, and returns how many of its calls fit.
func (t *Turn) spend(p *loop.Prompt) (int, *Stop) {
	tokens := t.Tokens
	if tokens <= 0 {
		tokens = EstimateTokens(t.head.Context + wire.Size(t.Message))
	}
	fit, err := p.Spend(t.session.Limits, len(t.Calls), tokens)
	return fit, stopFor(err)
}

// EstimateTokens returns a token count for text of a size, on the high side
// for English and about right for code and Chinese. It is never zero.
func EstimateTokens(bytes int) int { return bytes/3 + 8 }

func stopFor(err error) *Stop {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, loop.ErrLoop):
		return &Stop{code.LoopDetected, err.Error()}
	}
	return &Stop{code.BudgetExceeded, err.Error()}
}

// Closed reports whether every call is answered, and recorded as such.
func (t *Turn) Closed() bool { return t.closed }

// Err returns what has ended the work on the prompt in this turn, if anything has.
func (t *Turn) Err() error {
	for i := range t.Calls {
		if stop := t.Calls[i].Stop; stop != nil {
			return stop
		}
	}
	return nil
}

// advance runs fn as one transaction on the turn and its session.
func (t *Turn) advance(ctx context.Context, fn func()) error {
	before := t.progress
	t.undo = t.undo[:0]
	err := t.run(ctx, func() error {
		t.rollBack(before)
		if err := t.enter(); err != nil || t.err != nil {
			return err
		}
		fn()
		t.leave(before)
		return nil
	})
	if err != nil {
		t.rollBack(before)
	}
	if errors.Is(err, ErrMoved) {
		return cmp.Or(t.reload(ctx), err)
	}
	return err
}

// end runs fn, which answers all the calls that are left.
func (t *Turn) end(ctx context.Context, fn func()) error {
	for !t.closed {
		if err := t.advance(ctx, fn); err != nil && !errors.Is(err, ErrMoved) {
			return err
		}
	}
	return nil
}

// touch must come before any change to a call's State.
func (t *Turn) touch(c *Call) {
	if n := len(t.undo); n == 0 || t.undo[n-1].call != c {
		t.undo = append(t.undo, undo{c, c.State})
	}
}

func (t *Turn) rollBack(to progress) {
	for _, u := range slices.Backward(t.undo) {
		u.call.State = u.state
	}
	t.progress, t.undo = to, t.undo[:0]
}

// enter checks that the turn is still ours, and starts it if it is new.
func (t *Turn) enter() error {
	t.loadHead()
	h := &t.head
	switch {
	case h.Nonce == "":
		return errNotBegun
	case t.stored && (h.Open != t.key || h.Step != t.step), !t.stored && t.storedBefore():
		return ErrMoved
	case t.started:
		t.extend(0)
		return nil
	case h.Open != "":
		return ErrBusy
	}
	t.number()
	if t.keyed && slices.ContainsFunc(t.Calls[1:], func(c Call) bool { return c.Changes && c.Refusal.Code == "" }) {
		// Otherwise each process that executes this reply would run the calls
		// before the change, and together they would look like a loop.
		t.take()
	}
	spent := h.Prompt.Tokens
	fit, stop := t.spend(&h.Prompt)
	t.Spent = h.Prompt.Tokens - spent
	for i := fit; i < len(t.Calls); i++ {
		t.touch(&t.Calls[i])
		t.Calls[i].Refusal = stop.refusal()
	}
	t.extend(0)
	return nil
}

// number makes this the session's next turn.
func (t *Turn) number() {
	t.head.Turns++
	t.Name, t.started = t.head.Nonce+"-"+strconv.Itoa(t.head.Turns), true
	if !t.keyed {
		t.key = t.Name
	}
}

// take makes the turn a stored one, which holds the session.
func (t *Turn) take() {
	if !t.stored && t.head.Open != "" {
		t.fail(ErrBusy)
	}
	t.stored = true
}

// leave writes what a step has changed, and closes the turn after its last answer.
func (t *Turn) leave(before progress) {
	for t.next < len(t.Calls) && t.Calls[t.next].Code != "" {
		t.next++
	}
	if t.next == len(t.Calls) {
		t.close()
	}
	if t.stored {
		t.persist(before.stored)
	}
	t.saveHead()
}

func (t *Turn) close() {
	h := &t.head
	t.closed, t.lease = true, 0
	h.Context += wire.Size(t.Message)
	var ran, excused bool
	for i := range t.Calls {
		c := &t.Calls[i]
		h.Context += len(c.Content)
		ran = ran || c.Started
		excused = excused || c.Stop != nil || c.Group != 0
	}
	switch {
	case len(t.Calls) == 0:
		t.dropRun()
	case ran || !excused && !t.ended:
		if h.Prompt.EndTurn(ran); !ran && h.Prompt.Err() != nil {
			last := &t.Calls[len(t.Calls)-1]
			t.touch(last)
			last.Stop = stopFor(h.Prompt.Err())
		}
	}
}

// persist writes a stored turn, or those of its calls that have changed.
func (t *Turn) persist(exists bool) {
	h := &t.head
	h.Step = rand.Int() //nolint:gosec // it must be unique, not secret
	t.step, t.tried, h.Open, h.Deadline = h.Step, h.Step, t.key, t.lease
	if !exists {
		t.save(t.keys.turn(t.key), record{t.Name, t.Message, t.Calls})
		t.save(t.keys.waiting(), t.session)
		if h.Run != "" {
			t.saveRun()
		}
	} else {
		for _, u := range t.undo {
			t.save(t.keys.slot(t.key, u.call.pos), u.call.State)
		}
	}
	if !t.closed {
		return
	}
	if h.Paused || t.resumed {
		h.Last = t.key
	}
	h.Open, h.Paused = "", false
	if h.Deferred == 0 {
		t.delete(t.keys.waiting())
	}
	changed := slices.ContainsFunc(t.Calls, func(c Call) bool { return c.Changes && c.Started })
	if !changed && !t.adopted && h.Last != t.key && h.Run != t.key {
		// Nothing came of the reply, so it may be executed again.
		t.delete(t.keys.turn(t.key))
		for i := range t.Calls {
			t.delete(t.keys.slot(t.key, i))
		}
	}
}

// reload replaces the turn with what the Store has under its key. It returns
// ErrBusy if another process is working on it.
func (t *Turn) reload(ctx context.Context) error {
	t.forget()
	return t.run(ctx, func() error {
		t.fetch(t.headKey, haltsKey, t.keys.turn(t.key))
		if t.loadHead(); t.head.Open == t.key && t.head.Deadline != 0 {
			return ErrBusy
		}
		t.loadTurn()
		return nil
	})
}

func (t *Turn) loadTurn() {
	var r record
	if !t.load(t.keys.turn(t.key), &r) {
		t.fail(fmt.Errorf("%w: the turn is no longer in the store", ErrBusy))
		return
	}
	keys := make([]string, len(r.Calls))
	for i := range keys {
		keys[i] = t.keys.slot(t.key, i)
	}
	slots, err := t.ledger.Store.Get(t.ctx, keys...)
	if err != nil {
		t.fail(err)
		return
	}
	for i, slot := range slots {
		if i < len(t.Calls) {
			r.Calls[i].Outcome = t.Calls[i].Outcome
		}
		if r.Calls[i].pos = i; slot.Version != store.Absent {
			r.Calls[i].State = State{}
			t.fail(decode(slot, &r.Calls[i].State))
		}
	}
	if t.err != nil {
		return
	}
	// The gate holds pointers into Calls.
	t.Message, t.Calls = r.Message, append(t.Calls[:0], r.Calls...)
	t.progress = progress{
		Name: r.Name, Spent: t.Spent, key: t.key, keyed: t.keyed,
		started: true, stored: true, adopted: true, closed: t.head.Open != t.key, step: t.head.Step,
	}
	t.limit = nil
}

// spare reports whether a cached record can go before the next batch: a long
// reply must not make the cache long.
func (t *Turn) spare(r store.Record) bool {
	return r.Key != t.headKey && r.Key != haltsKey && r.Key != t.recordKey
}
