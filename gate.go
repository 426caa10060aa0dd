package toolgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/loop"
	"github.com/toolgate/toolgate/internal/shape"
	"github.com/toolgate/toolgate/internal/wire"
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
	// Store holds sessions and approvals, with their arguments and results in
	// the clear. The default is a new [store.Memory], which no Admin can reach
	// and no restart survives.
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
	case tooShort(c.Grace) || tooShort(c.Retention):
		return nil, errors.New("toolgate: Config.Grace or Retention" + isTooShort)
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
	return g.newWork(s).execute(ctx, &resp, nil)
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

// call is the ledger's record of a call, with what only this process knows.
type call struct {
	*ledger.Call
	tool *tool // nil if there is none
	args Args
	read bool // args has been set

	policy         *toolPolicy
	request        Request
	decision, rule string
	standing       bool

	ctx     context.Context // of its handler
	outcome ledger.Outcome
	took    time.Duration
	err     error
	told    int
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

// execute takes a response through the gate. If request is set, it encodes
// the request of the Run that has just fetched the response.
func (w *work) execute(ctx context.Context, resp *openai.ChatCompletionResponse, request func() ([]byte, error)) (Turn, error) {
	if len(resp.Choices) == 0 {
		return Turn{}, errors.New("toolgate: the response has no choices")
	}
	turn := w.ledger.NewTurn(w.session)
	if turn.Request = request; request == nil {
		turn.ID = resp.ID // what a Run has fetched is new, whatever the provider calls it
	}
	w.propose(resp, &turn.Reply)
	signErr := w.sign(ctx, turn.Calls)
	err := turn.Start(ctx)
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

// propose reads a response into a reply. It needs no state.
func (w *work) propose(resp *openai.ChatCompletionResponse, reply *ledger.Reply) {
	choice := &resp.Choices[0]
	proposed := choice.Message.ToolCalls
	reply.Message = wire.NormalizeEnvelope(choice.Message)
	reply.Tokens = max(resp.Usage.TotalTokens, resp.Usage.PromptTokens+resp.Usage.CompletionTokens)
	reply.Calls, w.calls = slices.Grow(reply.Calls, len(proposed))[:len(proposed)], slices.Grow(w.calls, len(proposed))[:len(proposed)]
	for i := range proposed {
		c, replayed, text := &w.calls[i], &reply.Message.ToolCalls[i], proposed[i].Function.Arguments
		c.Call = &reply.Calls[i]
		c.ID, c.Tool = replayed.ID, replayed.Function.Name
		c.use(w.config.Registry.lookup(proposed[i].Function.Name))
		switch {
		case c.tool == nil:
			c.Refusal.Code = string(CodeUnknownTool)
		case i == len(proposed)-1 && cutShort(choice.FinishReason):
			c.Refusal.Code = string(CodeTruncatedArguments)
		default:
			c.args, c.Repairs, c.Refusal = c.tool.read(text, w.session.Limits.ArgumentBytes)
		}
		if c.Refusal.Code != "" {
			c.Signature = loop.Sign(proposed[i].Function.Name, text)
			if replayed.Function.Arguments = "{}"; len(text) <= w.session.Limits.ArgumentBytes {
				replayed.Function.Arguments = wire.ReplayArguments(text)
			}
			continue
		}
		c.read, c.Args = true, c.args.object.JSON()
		c.Signature = loop.Sign(c.Tool, c.Args)
		if len(c.Repairs) > 0 || text == "" {
			replayed.Function.Arguments = c.Args
		}
		if len(c.tool.Secret) > 0 {
			c.Shown = c.args.object.Masked(c.tool.Secret, shape.Mask)
		}
	}
}

// cutShort reports whether a reply ended for any reason but that the model was done.
func cutShort(reason openai.FinishReason) bool {
	switch reason {
	case "", openai.FinishReasonNull, openai.FinishReasonStop, openai.FinishReasonToolCalls, openai.FinishReasonFunctionCall:
		return false
	}
	return true
}

// use binds a call to its tool. One that is unknown may have been meant as a change.
func (c *call) use(t *tool) {
	if c.tool, c.Traits = t, (ledger.Traits{Changes: true}); t != nil {
		c.Traits = ledger.Traits{Changes: t.Risk != Read, Repeatable: t.Repeatable, Trusted: t.TrustedOutput, Polls: t.Polls}
	}
}

// sign gives each call its keyed digest.
func (w *work) sign(ctx context.Context, calls []ledger.Call) error {
	d := w.digester.Load()
	if d == nil {
		key, err := w.ledger.DigestKey(ctx)
		if err != nil {
			return err
		}
		d = newDigester([]byte(key))
		w.digester.Store(d)
	}
	for i := range calls {
		calls[i].Digest = d.digest(&calls[i].Signature)
	}
	return nil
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

// judge gives each call its Verdict under the policy as it is now. An error
// is the gate's own; a fault of the host's code is a refusal.
func (w *work) judge(ctx context.Context, calls []call) error {
	w.policy = w.Gate.policy.Load()
	for i := range calls {
		c := &calls[i]
		c.Verdict = ledger.Verdict{Standing: c.standing}
		if c.Verdict.Refusal = w.vet(ctx, c); c.Verdict.Refusal.Code != "" {
			continue
		}
		if c.request.UntrustedFrom = w.turn.Untrusted(); c.request.UntrustedFrom != "" && len(c.tool.Targets) > 0 {
			unsourced, err := w.turn.Unsourced(ctx, c.values(c.tool.Targets))
			if err != nil {
				return err
			}
			c.request.Unsourced = c.masked(unsourced)
		}
		if w.authorize(c); c.Approval != "" {
			w.preview(ctx, c)
		}
	}
	return ctx.Err()
}

// vet builds a call's Request, or refuses it before the policy's rules are asked.
func (w *work) vet(ctx context.Context, c *call) ledger.Refusal {
	barred := w.turn.Barred(ctx, c.Call)
	switch {
	case barred.Stop != nil:
		return barred
	case c.tool == nil:
		return cmp.Or(barred, ledger.Refusal{Code: string(CodeUnknownTool)})
	}
	switch c.policy = w.policy.forTool(c.Tool); {
	case !c.tool.permits(c.policy, w.subject):
		// Not even a hint about its schema, nor its hook, is for this subject.
		_, reason := Authorize(w.policy, c.tool.request(w.subject, Args{}))
		return ledger.Refusal{Code: string(CodeDeniedByPolicy), Rule: reason.Rule}
	case barred.Code != "":
		return barred
	case !c.read:
		// The schema may have changed while the call was stored, but the call may not.
		a, _, refusal := c.tool.read(c.Args, max(len(c.Args), 1))
		if refusal.Code != "" || a.object.JSON() != c.Args {
			return cmp.Or(refusal, ledger.Refusal{Code: string(CodeSchemaValidationFailed), Hint: "The tool has changed. Propose the call again."})
		}
		c.args, c.read = a, true
	}
	c.request = c.tool.request(w.subject, c.args)
	if c.tool.Attributes != nil {
		if c.request.Attrs, c.err = consult(ctx, w, c, c.tool.Attributes); c.err != nil {
			c.err = fmt.Errorf("toolgate: attributes of %s: %w", c.Tool, c.err)
			return ledger.Refusal{Code: string(CodeDeniedByPolicy), Hint: hintOf(c.err), Rule: "attributes"}
		}
	}
	return ledger.Refusal{}
}

func (w *work) authorize(c *call) {
	decision, reason := w.policy.decide(c.policy, &c.request)
	c.decision, c.rule, c.err = decision.String(), reason.Rule, reason.Err
	switch decision {
	case Allow:
	case RequireApproval:
		c.Verdict.Need = &ledger.Need{Rule: reason.Rule, Why: reason.Why, Terms: reason.terms}
	default:
		c.Verdict.Refusal = ledger.Refusal{Code: string(CodeDeniedByPolicy), Rule: reason.Rule}
		return
	}
	c.Verdict.Timeout = c.tool.Timeout
	for _, q := range c.policy.quotas {
		c.Verdict.Quotas = append(c.Verdict.Quotas, q.share(&c.request))
	}
}

// values returns the text of every scalar among some of the arguments.
func (c *call) values(pointers []string) (values []string) {
	for _, pointer := range pointers {
		values = append(values, c.args.object.Leaves(pointer)...)
	}
	return values
}

// consult calls some of a tool's code, within its Timeout and until it is halted.
func consult[T any](ctx context.Context, w *work, c *call, fn func(context.Context, Call) (T, error)) (T, error) {
	// The code may outlive this call, so it gets nothing that will change.
	given := Call{
		Tool: c.Tool, Args: c.args, Subject: w.subject,
		Session: w.session.ID, Attrs: c.request.Attrs, ResultBytes: w.session.Limits.ResultBytes,
	}
	if c.Running {
		given.IdempotencyKey = c.Key
	}
	watch := func(ctx context.Context) error { return w.ledger.Watch(ctx, w.session, given.Tool) }
	return invoke.Limited(ctx, c.tool.Timeout, watch, func(ctx context.Context) (T, error) { return fn(ctx, given) })
}
