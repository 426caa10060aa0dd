package toolgate

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/loop"
)

// An Auditor keeps the record of what was decided and done.
type Auditor interface {
	// Audit records e before it returns. If it fails or panics, what e
	// announces does not happen. It is called from many goroutines, and must
	// not modify e's slice or map.
	Audit(ctx context.Context, e Event) error
}

// An EventKind says what an Event is about.
type EventKind string

// The kinds of Event.
const (
	// EventDecision is a call that is refused or waits, with its Code, or one
	// whose handler is about to start, with none.
	EventDecision EventKind = "decision"
	// EventOutcome follows a decision without a Code, and has the handler's Duration.
	EventOutcome EventKind = "outcome"
	// EventTurn is a reply of the model, with its Tokens.
	EventTurn EventKind = "turn"
	// EventAdmin is an Action of a person, about to be recorded. If that fails,
	// it comes again with the Code cancelled or, if the Store failed, outcome_unknown.
	EventAdmin EventKind = "admin"
)

// An Event is one entry of the audit trail. It holds no results, reasoning,
// comments or error text, and no arguments but a tool's Loggable ones.
type Event struct {
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`

	Tenant  string `json:"tenant,omitempty"`
	Agent   string `json:"agent,omitempty"`
	User    string `json:"user,omitempty"`
	Session string `json:"session,omitempty"`
	Turn    string `json:"turn,omitempty"` // Turn.ID

	CallID string `json:"call_id,omitempty"`
	Tool   string `json:"tool,omitempty"`
	// Risk and External are the tool's, in a decision. Risk is empty if the tool is not registered.
	Risk     string `json:"risk,omitempty"`
	External bool   `json:"external,omitempty"`
	// Digest is equal for identical calls. It is keyed, so that it cannot be
	// used to test guesses at the arguments.
	Digest  string            `json:"digest,omitempty"`
	Args    map[string]string `json:"args,omitempty"` // by JSON Pointer
	Repairs []string          `json:"repairs,omitempty"`

	Decision string `json:"decision,omitempty"` // empty if the policy was not reached
	Rule     string `json:"rule,omitempty"`
	Policy   string `json:"policy,omitempty"`   // its digest
	Approval string `json:"approval,omitempty"` // its ID
	Code     Code   `json:"code,omitempty"`

	// Duration is how long the handler ran or, for a vote, the approval had waited.
	Duration time.Duration `json:"duration,omitempty"`
	Tokens   int           `json:"tokens,omitempty"`

	// Action is "approve", "reject", "revoke", "halt", "lift", "prune",
	// "settle_happened" or "settle_not_happened", and Actor who took it.
	Action string `json:"action,omitempty"`
	Actor  string `json:"actor,omitempty"`
	Status Status `json:"status,omitempty"` // of the approval, after a vote
}

// SlogAuditor returns an Auditor that logs to l, or to [slog.Default] if l is
// nil, and returns the handler's error. Turns are logged at the debug level,
// and all else at the info level.
func SlogAuditor(l *slog.Logger) Auditor { return slogAuditor{l} }

type slogAuditor struct{ logger *slog.Logger }

func (a slogAuditor) Audit(ctx context.Context, e Event) error {
	handler, level := cmp.Or(a.logger, slog.Default()).Handler(), slog.LevelInfo
	if e.Kind == EventTurn {
		level = slog.LevelDebug
	}
	if !handler.Enabled(ctx, level) {
		return nil
	}
	attrs := make([]slog.Attr, 0, 24)
	for _, a := range [...]struct{ key, value string }{
		{"kind", string(e.Kind)}, {"tenant", e.Tenant}, {"agent", e.Agent}, {"user", e.User}, {"session", e.Session},
		{"turn", e.Turn}, {"call_id", e.CallID}, {"tool", e.Tool}, {"risk", e.Risk}, {"digest", e.Digest},
		{"decision", e.Decision}, {"rule", e.Rule}, {"policy", e.Policy}, {"approval", e.Approval}, {"code", string(e.Code)},
		{"action", e.Action}, {"actor", e.Actor}, {"status", string(e.Status)},
	} {
		if a.value != "" {
			attrs = append(attrs, slog.String(a.key, a.value))
		}
	}
	if e.External {
		attrs = append(attrs, slog.Bool("external", true))
	}
	if len(e.Args) > 0 {
		attrs = append(attrs, slog.Any("args", e.Args))
	}
	if len(e.Repairs) > 0 {
		attrs = append(attrs, slog.Any("repairs", e.Repairs))
	}
	if e.Duration > 0 || e.Kind == EventOutcome {
		attrs = append(attrs, slog.Duration("duration", e.Duration))
	}
	if e.Tokens > 0 {
		attrs = append(attrs, slog.Int("tokens", e.Tokens))
	}
	record := slog.NewRecord(e.Time, level, "toolgate", 0)
	record.AddAttrs(attrs...)
	return handler.Handle(ctx, record)
}

// trail is an Auditor with the rules for calling it.
type trail struct{ auditor Auditor }

func newTrail(a Auditor) trail {
	if a == nil {
		a = SlogAuditor(nil)
	}
	return trail{a}
}

func (t trail) audit(ctx context.Context, e *Event) error {
	e.Time = time.Now()
	if err := invoke.Safely(func() error { return t.auditor.Audit(ctx, *e) }); err != nil {
		return fmt.Errorf("toolgate: audit: %w", err)
	}
	return nil
}

// act takes a person's action, which audits itself before each attempt to
// write. If it then fails, the trail is told that too.
func (t trail) act(ctx context.Context, action func(audit func(Event) error) error) error {
	var told *Event
	err := action(func(e Event) error {
		if told != nil && told.Status == e.Status {
			return nil
		}
		if err := t.audit(ctx, &e); err != nil {
			return err
		}
		told = &e
		return nil
	})
	if err != nil && told != nil {
		told.Status, told.Code = "", CodeOutcomeUnknown
		if errors.Is(err, ErrStale) || errors.Is(err, ErrNotEligible) || errors.Is(err, ErrNotFound) {
			told.Code = CodeCancelled
		}
		_ = t.audit(context.WithoutCancel(ctx), told) // the action's own error matters more
	}
	return err
}

func newEvent(kind EventKind, s *ledger.Session) Event {
	return Event{Kind: kind, Tenant: s.Tenant, Agent: s.Agent, User: s.User, Session: s.ID}
}

func unknownEvent(kind EventKind, u *ledger.Unknown) Event {
	e := newEvent(kind, &u.Session)
	e.Turn, e.CallID, e.Tool, e.Digest, e.Approval = u.Turn, u.CallID, u.Tool, u.Digest, u.Approval
	return e
}

// lost audits a call that died with its process. The Store has it already, so a failure changes nothing.
func (t trail) lost(ctx context.Context, loss ledger.Loss) {
	e := unknownEvent(EventDecision, &loss.Unknown)
	if e.Code = Code(loss.Code); loss.Started {
		e.Kind = EventOutcome
	}
	_ = t.audit(ctx, &e)
}

// How much the trail has been told of a call.
const (
	toldNothing = iota
	toldStart
	toldAll
)

// announce audits what has become of calls since it last did.
func (w *work) announce(ctx context.Context, calls []call) (err error) {
	var e Event
	for i := range calls {
		c := &calls[i]
		switch code := Code(cmp.Or(c.outcome.Code, c.Code)); {
		case code != "" && c.told == toldStart:
			c.told = toldAll
			err = cmp.Or(err, w.tell(context.WithoutCancel(cmp.Or(c.ctx, ctx)), w.describe(&e, EventOutcome, c, code)))
		case code != "" && c.told == toldNothing:
			c.told = toldAll
			err = cmp.Or(err, w.tell(context.WithoutCancel(ctx), w.describe(&e, EventDecision, c, code)))
		case c.Running && c.told == toldNothing && err == nil:
			if err = w.tell(ctx, w.describe(&e, EventDecision, c, "")); err == nil {
				c.told = toldStart
			}
		}
	}
	return err
}

func (w *work) tell(ctx context.Context, e *Event) error {
	if err := w.audit(ctx, e); err != nil || w.onTool == nil {
		return err
	}
	return invoke.Safely(func() error { w.onTool(*e); return nil })
}

// describe makes e the event of a call, and returns it.
func (w *work) describe(e *Event, kind EventKind, c *call, code Code) *Event {
	*e = newEvent(kind, &w.session)
	e.Turn, e.CallID, e.Tool, e.Digest, e.Code = w.turn.Name, c.ID, c.Tool, c.Digest, code
	if kind == EventOutcome {
		e.Approval, e.Duration = c.Approval, c.took
		return e
	}
	e.Decision, e.Rule, e.Policy = c.decision, cmp.Or(c.Rule, c.rule), w.policy.digest
	e.Repairs, e.Approval = c.Repairs, cmp.Or(c.Approval, c.Waits)
	switch {
	case c.Approval != "" && code != CodeDeniedByPolicy:
		e.Decision = RequireApproval.String()
	case code == CodeDeniedByPolicy:
		e.Decision = Deny.String()
	}
	if c.tool != nil {
		e.Risk, e.External, e.Args = c.tool.Risk.String(), c.tool.External, c.loggable()
	}
	return e
}

// loggable returns the arguments that may be audited. A secret inside one stays masked.
func (c *call) loggable() map[string]string {
	if len(c.tool.Loggable) == 0 {
		return nil
	}
	object := c.args.object
	if c.Shown != "" {
		object, _ = args.Parse(c.Shown)
	}
	values := object.Fragments(c.tool.Loggable)
	for pointer, value := range values {
		values[pointer] = args.Clip(value, 1024)
	}
	return values
}

// A digester makes the keyed digests of calls.
type digester struct{ macs sync.Pool }

func newDigester(key []byte) *digester {
	return &digester{sync.Pool{New: func() any { return hmac.New(sha256.New, key) }}}
}

func (d *digester) digest(sig *loop.Signature) string {
	mac := d.macs.Get().(hash.Hash)
	defer d.macs.Put(mac)
	mac.Reset()
	mac.Write(sig[:])
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
