package ledger

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/wire"
)

// A Reply is one answer of the model.
type Reply struct {
	Origin
	Message openai.ChatCompletionMessage
	Calls   []Call
	Tokens  int // as reported; zero if they were not
}

// Origin says where a Reply comes from.
type Origin struct {
	ID string // the provider's; empty if the reply must count as new
	// Request, if a Run fetched it, encodes what that needs to go on after a pause.
	Request func() ([]byte, error)
	// Under is set if that Run is a continued one.
	Under *Continuation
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
	limit     *Stop  // what the budget is expected to say,
	fit       int    // and of which calls on
	tried     int    // the Step of our last commit, which may have failed
	intent    Intent // with which it was reopened, if it was
	resumed   bool   // it was taken over from the Store for the host
}

// progress is the part of a Turn that a failed step must leave as it was.
type progress struct {
	// Name identifies the turn among those of all sessions.
	Name string
	// Spent is the tokens that starting the turn charged, in this process.
	Spent int

	key      string // among the session's stored turns
	keyed    bool   // the key comes from the reply's ID
	started  bool
	stored   bool
	adopted  bool // it was read from the Store
	ended    bool // the host or a fault answered the last calls, not the model's conduct
	closed   bool
	step     int // the head's Step, when we last saw or changed it
	deadline int // the head's Deadline, likewise
	next     int // the calls before this one are answered
}

type undo struct {
	call  *Call
	state State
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
		return t.replay(ctx)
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

// replay takes over the turn that was stored for the same reply.
func (t *Turn) replay(ctx context.Context) error {
	t.resumed = true
	if err := t.reload(ctx); err != nil || !t.closed {
		return err
	}
	var spent error
	_ = t.run(ctx, func() error { // the stored answers matter more than their count
		t.loadHead()
		if spent = t.head.Prompt.Replay(t.session.Limits); t.head.Nonce != "" {
			t.saveHead()
		}
		return nil
	})
	return spent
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

// number makes this the session's next turn.
func (t *Turn) number() {
	t.head.Turns++
	t.head.Repeat = 0
	t.Name, t.started = t.head.Nonce+"-"+strconv.Itoa(t.head.Turns), true
	if !t.keyed {
		t.key = t.Name
	}
}
