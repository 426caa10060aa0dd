package toolgate

import (
	"sync"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/schema"
	"github.com/toolgate/toolgate/internal/shape"
)

// These end the work on a prompt. The error that wraps one says which limit was reached.
var (
	// ErrBudgetExceeded means that the prompt has used its turns, calls or tokens.
	ErrBudgetExceeded = loop.ErrBudget
	// ErrLoopDetected means that the model looped again after it was told, or
	// that all its calls were refused in five turns in a row.
	ErrLoopDetected = loop.ErrLoop
)

// Limits bound the work of a session. Zero means the default, never unlimited.
type Limits struct {
	// The budgets of one prompt. They survive a pause.
	Turns  int // replies of the model; default 50
	Calls  int // proposed calls, refused ones too; default 200
	Tokens int // sent and received, estimated if not reported; default 1,000,000

	ArgumentBytes int // of one call, beyond which it is refused; default 1 MiB
	ResultBytes   int // of one result, beyond which it is cut; default 16 KiB
	TurnBytes     int // of a turn's results together; default 128 KiB
	Reads         int // of one reply that run at once; default 8
	Approvals     int // pending for one user, beyond which calls are denied; default 100
}

var defaultLimits = Limits{
	Turns: 50, Calls: 200, Tokens: 1_000_000,
	ArgumentBytes: schema.DefaultMaxBytes, ResultBytes: shape.DefaultLimit, TurnBytes: 128 << 10,
	Reads: 8, Approvals: 100,
}

func (l *Limits) fields() [8]*int {
	return [...]*int{&l.Turns, &l.Calls, &l.Tokens, &l.ArgumentBytes, &l.ResultBytes, &l.TurnBytes, &l.Reads, &l.Approvals}
}

// or fills in from fallback what l leaves unset.
func (l Limits) or(fallback Limits) Limits {
	fallbacks := fallback.fields()
	for i, field := range l.fields() {
		if *field <= 0 {
			*field = *fallbacks[i]
		}
	}
	return l
}

// A LoopGuard watches one prompt for loops and budgets, in a program that runs
// its tools without a Gate. A Gate applies the same logic by itself.
//
// A call is a loop if its last two results were equal and nothing new has
// happened since it last ran. That covers repeats and cycles of any length,
// and leaves alone paging, polling that makes progress, and edit-then-test.
type LoopGuard struct {
	mu     sync.Mutex
	limits loop.Limits
	prompt loop.Prompt
	traces map[loop.Signature]loop.Trace
	calls  bool // the current turn has some,
	ran    bool // and one of them ran
}

// NewLoopGuard returns a LoopGuard for a new prompt. It is safe for concurrent use.
func NewLoopGuard(l Limits) *LoopGuard {
	return &LoopGuard{limits: loop.Limits(l.or(defaultLimits)), traces: map[loop.Signature]loop.Trace{}}
}

// Turn charges a reply of the model. After an error, run none of its calls and stop.
func (g *LoopGuard) Turn(calls, tokens int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.calls {
		g.prompt.EndTurn(g.ran)
	}
	g.calls, g.ran = calls > 0, false
	_, err := g.prompt.Spend(g.limits, calls, tokens)
	return err
}

// Check returns [CodeOK] if a call may run. Otherwise it returns
// [CodeLoopDetected], to tell the model, and an error if the prompt must stop.
// For polls, see [Tool.Polls].
func (g *LoopGuard) Check(tool, arguments string, polls int) (Code, error) {
	sig := sign(tool, arguments)
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.prompt.Looping(g.traces[sig], polls) {
		return CodeOK, nil
	}
	g.prompt.Warn()
	return CodeLoopDetected, g.prompt.Err()
}

// Record notes the result of a call that passed Check, and whether it ran or was refused.
func (g *LoopGuard) Record(tool, arguments, result string, ran bool) {
	sig := sign(tool, arguments)
	g.mu.Lock()
	defer g.mu.Unlock()
	trace := g.traces[sig]
	g.prompt.Observe(&trace, result)
	g.traces[sig], g.ran = trace, g.ran || ran
}

// sign gives arguments that differ only in spelling the same signature.
func sign(tool, arguments string) loop.Signature {
	if object, err := args.Parse(arguments); err == nil {
		arguments = object.JSON()
	}
	return loop.Sign(tool, arguments)
}
