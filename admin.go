package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/setting"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/store"
)

// Errors that an Admin returns for a vote, wrapped. See also [ErrNotFound].
var (
	// ErrStale means that the approval is no longer open to this vote, or is
	// not the one that the voter saw.
	ErrStale = ledger.ErrStale
	// ErrNotEligible means that this person may not cast this vote.
	ErrNotEligible = ledger.ErrNotEligible
)

// An Approver is a person, as the host's own sign-in knows them. Approvals
// and unknown calls of other tenants do not exist for them.
type Approver struct {
	ID     string   `json:"id"`
	Tenant string   `json:"tenant"`
	Roles  []string `json:"roles,omitempty"`
}

// A Vote is one person's answer to an Approval.
type Vote struct {
	Approver Approver `json:"approver"`
	Approve  bool     `json:"approve"`
	// Digest is that of the Approval that the person saw. A rejection may leave it out.
	Digest string `json:"digest"`
	// Comment has up to 4 KiB. That of a rejection reaches the model.
	Comment string `json:"comment,omitempty"`
	// ForSession, from [Config.Confirm], approves identical calls for the rest of the session too.
	ForSession bool `json:"-"`
	// These are set when the vote is recorded: when, and whether by [Admin.Revoke].
	At      time.Time `json:"at"`
	Revoked bool      `json:"revoked,omitempty"`
}

// AdminConfig is what an Admin is made from.
type AdminConfig struct {
	// Store is that of the gates. It is required.
	Store store.Store
	// Audit defaults to [SlogAuditor] on [slog.Default].
	Audit Auditor
	// Notify is told of each vote, once it is in the Store. When the approval
	// is no longer pending, its session may be ready to resume.
	Notify func(ctx context.Context, a Approval)
}

// An Admin is the people's side of a Store: it decides, halts, settles and
// prunes, and runs nothing. The host says who is calling, and who may be an
// operator. An Admin is safe for concurrent use.
type Admin struct {
	trail
	ledger *ledger.Ledger
	notify func(context.Context, Approval)
}

// NewAdmin returns an Admin.
func NewAdmin(c AdminConfig) (*Admin, error) {
	if c.Store == nil {
		return nil, errors.New("toolgate: AdminConfig.Store is required: pass the Store of the Gate")
	}
	t := newTrail(c.Audit)
	return &Admin{t, ledger.New(ledger.Config{Store: c.Store, Lost: t.lost}), c.Notify}, nil
}

// Decide records a vote, and returns the approval as the vote leaves it. One
// rejection ends an approval. Once Decide has returned, the vote is as durable
// as the Store; if it cannot be audited, it is not recorded.
func (a *Admin) Decide(ctx context.Context, id string, v Vote) (Approval, error) {
	return a.cast(ctx, id, ballotOf(v))
}

// Revoke rejects an approval, even a fully approved one, at any time before
// its call starts. Its user may, and anyone who could vote at one of its stages.
func (a *Admin) Revoke(ctx context.Context, id string, by Approver, comment string) (Approval, error) {
	ballot := ballotOf(Vote{Approver: by, Comment: comment})
	ballot.Revoke = true
	return a.cast(ctx, id, ballot)
}

func (a *Admin) cast(ctx context.Context, id string, b ledger.Ballot) (Approval, error) {
	decided, err := a.vote(ctx, a.ledger, id, b)
	if err != nil {
		return Approval{}, err
	}
	notify(ctx, a.notify, decided)
	return approvalOf(decided), nil
}

func ballotOf(v Vote) ledger.Ballot {
	return ledger.Ballot{Vote: ledger.Vote{By: ledger.Approver(v.Approver), Approve: v.Approve, Comment: v.Comment}, Digest: v.Digest}
}

// vote audits a ballot and casts it.
func (t trail) vote(ctx context.Context, l *ledger.Ledger, id string, b ledger.Ballot) (decided ledger.Approval, err error) {
	action := "reject"
	if b.Approve {
		action = "approve"
	} else if b.Revoke {
		action = "revoke"
	}
	err = t.act(ctx, func(audit func(Event) error) error {
		decided, err = l.Decide(ctx, id, b, func(a ledger.Approval) error {
			e := newEvent(EventAdmin, &a.Session)
			e.CallID, e.Tool, e.Digest, e.Rule, e.Approval = a.CallID, a.Tool, a.CallDigest, a.Rule, a.ID
			e.Action, e.Actor, e.Status, e.Duration = action, b.By.ID, Status(a.Status), time.Since(a.Created)
			return audit(e)
		})
		return err
	})
	return decided, err
}

// A Query selects approvals of the Viewer's tenant. Empty filters match all.
type Query struct {
	// Viewer sees the approvals on which they could vote at some stage. With
	// [StatusPending], that narrows to their inbox: those that await them now.
	Viewer Approver
	// All shows every approval of the tenant, for operators.
	All bool

	ID, Tool, Session, User, Agent string
	Status                         Status

	After string // a cursor from an earlier page
	Limit int    // per page; default 50, at most 1,000
}

// Approvals returns a page of approvals: pending ones by expiry, and otherwise
// the newest first. While next is not empty, pass it as After for more; a page
// may be short before the end.
func (a *Admin) Approvals(ctx context.Context, q Query) (page []Approval, next string, err error) {
	found, next, err := a.ledger.Approvals(ctx, ledger.Query{
		Viewer: ledger.Approver(q.Viewer), All: q.All, Status: string(q.Status), After: q.After, Limit: q.Limit,
		ID: q.ID, Tool: q.Tool, Session: q.Session, User: q.User, Agent: q.Agent,
	})
	return approvalsOf(found), next, err
}

// Wait returns an approval once it is no longer pending. It reads the Store up
// to four times a second, so it sees the votes of any process.
func (a *Admin) Wait(ctx context.Context, tenant, id string) (Approval, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		found, _, err := a.Approvals(ctx, Query{Viewer: Approver{Tenant: tenant}, All: true, ID: id, Limit: 1})
		switch {
		case err != nil:
			return Approval{}, err
		case len(found) == 0 || id == "":
			return Approval{}, fmt.Errorf("%w: tenant %q has no such approval in this Store", ErrNotFound, tenant)
		case found[0].Status != StatusPending:
			return found[0], nil
		}
		select {
		case <-ctx.Done():
			return found[0], ctx.Err()
		case <-time.After(pause):
		}
	}
}

// Ready returns the sessions, of all tenants, that [Gate.Resume] or a
// continued [Gate.Run] would move on: their approvals are decided or expired,
// their process died, or their Run was continued and failed. It leaves out
// those that are halted. Each has the roles that it had then, and no
// Subject.Attrs: bring both up to date first. A Gate refuses to go on with
// nil Attrs where there were some.
func (a *Admin) Ready(ctx context.Context) (sessions []Session, err error) {
	ready, err := a.ledger.Ready(ctx)
	for _, s := range ready {
		sessions = append(sessions, Session{
			ID: s.ID, Subject: Subject{Agent: s.Agent, User: s.User, Tenant: s.Tenant, Roles: s.Roles},
			Limits: Limits(s.Limits), UntrustedPrompts: s.UntrustedPrompts,
		})
	}
	return sessions, err
}

// An UnknownCall is a change that started and was not seen to end. The gate
// never retries it, and refuses an identical one until it is settled.
type UnknownCall struct {
	ID      string          `json:"id"`
	Session string          `json:"session"`
	Agent   string          `json:"agent"`
	User    string          `json:"user"`
	Tool    string          `json:"tool"`
	Args    json.RawMessage `json:"args"` // with Secret ones masked
	// IdempotencyKey is what to look for in the system that the tool calls.
	IdempotencyKey string    `json:"idempotency_key"`
	Approval       string    `json:"approval,omitempty"`
	Since          time.Time `json:"since"`
}

// Unknown returns a tenant's unsettled calls, with those of processes that have died.
func (a *Admin) Unknown(ctx context.Context, tenant string) (calls []UnknownCall, err error) {
	unknown, err := a.ledger.Unknowns(ctx, tenant)
	for _, u := range unknown {
		calls = append(calls, UnknownCall{
			ID: u.ID, Session: u.Session.ID, Agent: u.Session.Agent, User: u.Session.User, Tool: u.Tool,
			Args: json.RawMessage(u.Args), IdempotencyKey: u.Key, Approval: u.Approval, Since: u.Since,
		})
	}
	return calls, err
}

// Settle records what an operator found out about an unknown call. If it did
// not happen, its quota is given back, and the model may propose it again: it
// keeps its IdempotencyKey, and needs a new approval.
func (a *Admin) Settle(ctx context.Context, id string, by Approver, happened bool) error {
	if by.ID == "" {
		return fmt.Errorf("%w: Approver.ID is empty", ErrNotEligible)
	}
	return a.act(ctx, func(audit func(Event) error) error {
		return a.ledger.Settle(ctx, by.Tenant, id, happened, func(u ledger.Unknown) error {
			e := unknownEvent(EventAdmin, &u)
			if e.Actor, e.Action = by.ID, "settle_not_happened"; happened {
				e.Action = "settle_happened"
			}
			return audit(e)
		})
	})
}

// A Halt is a kill switch. It covers the calls that match each of Tenant,
// Agent, Session and Tool that is set. With none set, it covers everything.
type Halt struct {
	Tenant  string `json:"tenant,omitempty"`
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Tool    string `json:"tool,omitempty"`

	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"` // for hosts and operators, not the model
	Since  time.Time `json:"since"`            // set when it is recorded
}

// Halt stops calls in every process that shares the Store. Once it returns, no
// covered call is admitted, approved or not, and running handlers are
// cancelled within a second. It takes effect even if it cannot be audited;
// after any error, [Admin.Halts] says whether it has.
func (a *Admin) Halt(ctx context.Context, h Halt) error {
	if h.Tool != "" && !wire.ValidName(h.Tool) {
		return fmt.Errorf("toolgate: no tool can be named %q, so this would halt nothing: give one exact name", h.Tool)
	}
	if err := a.ledger.Halt(ctx, ledger.Halt(h)); err != nil {
		return err
	}
	if err := a.audit(ctx, h.event("halt")); err != nil {
		return fmt.Errorf("%w (the halt is in force)", err)
	}
	return nil
}

// Lift ends the halt that has exactly h's Tenant, Agent, Session and Tool.
func (a *Admin) Lift(ctx context.Context, h Halt) error {
	return a.act(ctx, func(audit func(Event) error) error {
		return a.ledger.Lift(ctx, ledger.Halt(h), func() error { return audit(*h.event("lift")) })
	})
}

func (h Halt) event(action string) *Event {
	return &Event{Kind: EventAdmin, Action: action, Actor: h.By, Tenant: h.Tenant, Agent: h.Agent, Session: h.Session, Tool: h.Tool}
}

// Halts returns the halts in force, of all tenants.
func (a *Admin) Halts(ctx context.Context) (halts []Halt, err error) {
	stored, err := a.ledger.Halts(ctx)
	for _, h := range stored {
		halts = append(halts, Halt(h))
	}
	return halts, err
}

// Prune deletes the sessions that have been idle for the retention time, with
// their approvals, and returns how many. A session that waits for people is
// idle from when its approvals expire. One with an unsettled call is kept.
func (a *Admin) Prune(ctx context.Context, retention time.Duration) (int, error) {
	if retention == 0 || setting.TooShort(retention) {
		return 0, setting.NoUnit("toolgate: the retention time")
	}
	if err := a.audit(ctx, &Event{Kind: EventAdmin, Action: "prune"}); err != nil {
		return 0, err
	}
	pruned, _, err := a.ledger.Prune(ctx, retention)
	return pruned, err
}
