package toolgate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/setting"
	"github.com/toolgate/toolgate/store"
)

// Errors that a Gate returns, wrapped. See also [ErrBudgetExceeded] and [ErrLoopDetected].
var (
	// ErrPaused means that calls wait for approval. See [Gate.Resume].
	ErrPaused = ledger.ErrPaused
	// ErrBusy means that the session is running a change, perhaps in another
	// process. Try again later.
	ErrBusy = ledger.ErrBusy
	// ErrHalted means that the kill switch covers a call. See [Admin.Halt].
	ErrHalted = ledger.ErrHalted
	// ErrNotFound means that there is no such session, pause, approval, halt or unknown call.
	ErrNotFound = ledger.ErrNotFound
)

// Config is what a Gate is made from. Registry and Policy are required.
type Config struct {
	Registry *Registry
	Policy   *Policy
	Limits   Limits
	// Store holds sessions and approvals, with their arguments, results and
	// prompts in the clear. The default is a new [store.Memory], which no Admin
	// can reach and no restart survives.
	Store store.Store
	// Audit defaults to [SlogAuditor] on [slog.Default].
	Audit Auditor

	// Confirm asks the user just before a call that needs approval, in place
	// of a pause: it is for terminal programs. Only Approve, ForSession and
	// Comment of its Vote count. It is not asked when a rule's Stages need
	// anyone but the user.
	Confirm func(ctx context.Context, a Approval) (Vote, error)
	// Notify is told of each new approval, once it is in the Store. A crash
	// can come between the two, so [Admin.Approvals] has the last word.
	Notify func(ctx context.Context, a Approval)
	// CallContext derives the context of a handler and of its EventOutcome,
	// given its EventDecision. It is for tracing.
	CallContext func(ctx context.Context, e Event) context.Context

	// DigestKey keys [Event.Digest], and has at least 16 bytes. The default is
	// a random key that is made once and kept in the Store.
	DigestKey []byte
	// Grace is how long after its tool's Timeout a started change is taken
	// for dead, and so how long a crash keeps its session busy. It must cover
	// a commit, an audit write and the skew between clocks. The default is 30 seconds.
	Grace time.Duration
	// Retention is how long a [store.Memory] keeps an idle session. The
	// default is 24 hours. For other stores, call [Admin.Prune].
	Retention time.Duration
}

// A Session is one conversation. Its state is in the Store, so the value can
// be made anew for each call, in any process.
type Session struct {
	ID string
	// Subject's Agent, User and Tenant are fixed at the first Begin. Its roles may change.
	Subject Subject
	// Limits override those of the Gate, where they are set.
	Limits Limits
	// UntrustedPrompts says that strangers write to this agent, so user
	// messages are untrusted text and vouch for no target.
	UntrustedPrompts bool
}

// A Gate decides which proposed calls run, and runs them. It cannot approve
// one. It is safe for concurrent use, and any number may share a Store.
type Gate struct {
	trail
	config   Config
	ledger   *ledger.Ledger
	policy   atomic.Pointer[Policy]
	digester atomic.Pointer[digester]
}

// New returns a Gate. It refuses a grant, rule or quota that matches no registered tool.
func New(c Config) (*Gate, error) {
	limits := c.Limits.fields()
	switch {
	case c.Registry == nil:
		return nil, errors.New("toolgate: Config.Registry is required")
	case setting.TooShort(c.Grace) || setting.TooShort(c.Retention):
		return nil, setting.NoUnit("toolgate: Config.Grace or Retention")
	case slices.ContainsFunc(limits[:], func(n *int) bool { return *n < 0 }):
		return nil, errors.New("toolgate: a limit is negative: nothing can be unlimited, and zero means the default")
	case len(c.DigestKey) > 0 && len(c.DigestKey) < 16:
		return nil, errors.New("toolgate: Config.DigestKey needs at least 16 bytes")
	}
	c.Limits = c.Limits.or(defaultLimits)
	if c.Store == nil {
		c.Store = store.NewMemory()
	}
	g := &Gate{trail: newTrail(c.Audit), config: c}
	g.ledger = ledger.New(ledger.Config{Store: c.Store, Grace: c.Grace, Retention: cmp.Or(c.Retention, 24*time.Hour), Lost: g.lost})
	if len(c.DigestKey) > 0 {
		g.digester.Store(newDigester(slices.Clone(c.DigestKey)))
	}
	if err := g.SetPolicy(c.Policy); err != nil {
		return nil, err
	}
	return g, nil
}

// SetPolicy replaces the policy, from each session's next call on. If New
// would refuse p, the old one stays in force.
func (g *Gate) SetPolicy(p *Policy) error {
	if p == nil {
		return errors.New("toolgate: a Policy is required")
	}
	if err := p.fits(g.config.Registry); err != nil {
		return err
	}
	g.policy.Store(p)
	return nil
}

// Tools returns the definitions for a request: those of the tools that the
// subject is granted, sorted by name, so that a provider's cache keeps hitting.
func (g *Gate) Tools(s Session) (tools []openai.Tool) {
	policy := g.policy.Load()
	for _, t := range g.config.Registry.sorted() {
		if t.permits(policy.forTool(t.Name), s.Subject) {
			tools = append(tools, openai.Tool{Type: openai.ToolTypeFunction, Function: &openai.FunctionDefinition{
				Name: t.Name, Description: t.Description, Parameters: slices.Clone(t.schema.JSON()),
			}})
		}
	}
	return tools
}

func (t *tool) permits(p *toolPolicy, sub Subject) bool { return !t.HumanOnly && p.grants(sub) }

// Begin starts a prompt, with new budgets, and notes the system and user
// messages as trusted sources of targets. A history that is the same up to its
// last user message is the same prompt, and resets nothing.
//
// A new session whose history already holds tool results starts untrusted.
// A paused session gives [ErrPaused].
func (g *Gate) Begin(ctx context.Context, s Session, history []openai.ChatCompletionMessage) error {
	return g.ledger.Begin(ctx, g.session(s), history)
}

// Remaining returns the session's Limits, less what the current prompt has
// spent of its Turns, Calls and Tokens. Here, zero means none.
func (g *Gate) Remaining(ctx context.Context, s Session) (Limits, error) {
	session := g.session(s)
	spent, _, err := g.ledger.Spent(ctx, session)
	if err != nil {
		return Limits{}, err
	}
	l := Limits(session.Limits)
	l.Turns, l.Calls, l.Tokens = max(l.Turns-spent.Turns, 0), max(l.Calls-spent.Calls, 0), max(l.Tokens-spent.Tokens, 0)
	return l, nil
}

func (g *Gate) session(s Session) ledger.Session {
	return ledger.Session{
		ID: s.ID, Agent: s.Subject.Agent, User: s.Subject.User, Tenant: s.Subject.Tenant, Roles: s.Subject.Roles,
		Limits: loop.Limits(s.Limits.or(g.config.Limits)), UntrustedPrompts: s.UntrustedPrompts,
		HasAttrs: len(s.Subject.Attrs) > 0, NilAttrs: s.Subject.Attrs == nil,
	}
}

// Execute decides, runs and answers the calls in the first choice of resp.
// Append the Turn's Messages to the history whatever the error.
//
// Consecutive reads run concurrently, and other calls in order. Once a change
// is refused or fails, the reply's later changes are cancelled.
//
// A refused call is a Result, not an error. When work must stop (a budget, a
// second loop, a halt, cancellation, a failing Store or Auditor), the Turn is
// fully answered and comes with an error. With [ErrPaused] or [ErrBusy] it has
// no Messages.
//
// A response with an ID that changed something or paused is stored: executing
// it again runs nothing twice, and returns the same Turn.
func (g *Gate) Execute(ctx context.Context, s Session, resp openai.ChatCompletionResponse) (Turn, error) {
	return g.newWork(s).execute(ctx, &resp, ledger.Origin{ID: resp.ID})
}

// work is one turn on its way through a Gate.
type work struct {
	*Gate
	subject Subject
	session ledger.Session
	policy  *Policy
	turn    *ledger.Turn
	calls   []call
	pending []ledger.Approval // why it has paused
	onTool  func(Event)
}

var works = sync.Pool{New: func() any { return new(work) }}

func (g *Gate) newWork(s Session) *work {
	w := works.Get().(*work)
	w.Gate, w.subject, w.session, w.policy = g, s.Subject, g.session(s), g.policy.Load()
	return w
}

// release ends the life of w. The host's code may outlive it, and so is never
// given anything that points into it.
func (w *work) release() {
	w.turn.Release()
	*w = work{calls: ledger.Recycle(w.calls)}
	works.Put(w)
}

func (w *work) execute(ctx context.Context, resp *openai.ChatCompletionResponse, origin ledger.Origin) (Turn, error) {
	if len(resp.Choices) == 0 {
		return Turn{}, errors.New("toolgate: the response has no choices")
	}
	turn := w.ledger.NewTurn(w.session)
	turn.Origin = origin
	w.propose(resp, &turn.Reply)
	signErr := w.sign(ctx, turn.Calls)
	err := turn.Start(ctx)
	if err != nil && errors.Is(err, ctx.Err()) {
		// The reply may have run before, and must not be answered anew.
		err = turn.Start(context.WithoutCancel(ctx))
	}
	if errors.Is(err, ErrPaused) {
		w.calls = nil // the turn is now another reply's
	}
	return w.drive(ctx, turn, cmp.Or(err, signErr))
}

// drive takes a turn as far as it can go, unless err has stopped it already.
func (w *work) drive(ctx context.Context, turn *ledger.Turn, err error) (Turn, error) {
	w.follow(turn)
	for err == nil && !turn.Closed() {
		if err = w.step(ctx); errors.Is(err, ledger.ErrMoved) {
			w.follow(turn)
			err = nil
		}
	}
	return w.finish(ctx, err)
}

// step takes the next change, or run of reads, down the pipeline. Any error
// leaves the calls that have not started unstarted.
func (w *work) step(ctx context.Context) error {
	if pending, err := w.turn.Pending(ctx); err != nil {
		return err
	} else if len(pending) > 0 {
		return w.await(ctx, pending)
	}
	from, to := w.turn.Next()
	calls := w.calls[from:to]
	if err := w.judge(ctx, calls); err != nil { // schema, attributes, policy
		return err
	}
	if err := w.turn.Admit(ctx, from, to); err != nil { // halt, budget, loop guard, approval, quota, claim
		return err
	}
	if len(calls) > 0 && calls[0].Asks != nil {
		return w.ask(ctx, from)
	}
	if err := w.announce(ctx, calls); err != nil { // no audit, no effect
		return err
	}
	if ran, err := w.run(ctx, calls); !ran {
		return err
	}
	err := w.turn.Record(ctx, from, to)
	return cmp.Or(w.announce(ctx, calls), err, ctx.Err())
}

// follow lines the calls up with a turn, which may have come from the Store.
func (w *work) follow(turn *ledger.Turn) {
	if w.turn = turn; len(w.calls) != len(turn.Calls) {
		w.calls = make([]call, len(turn.Calls))
	}
	for i := range w.calls {
		c := &w.calls[i]
		if c.Call = &turn.Calls[i]; c.Code != "" && c.told == toldNothing {
			c.told = toldAll // by whoever answered it
		} else if c.Code == "" && c.Refusal.Code == "" {
			if c.tool == nil {
				c.tool = w.config.Registry.lookup(c.Tool)
			}
			c.use(c.tool)
		}
	}
}
