package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/internal/ledger"
	"github.com/toolgate/toolgate/internal/shape"
)

// An Approval is a call that waits, or waited, for people. Its text comes
// from the model and from tools: show it as text, never as markup.
type Approval struct {
	ID string `json:"id"`
	// Digest binds the session, subject, tool, arguments and preview. A Vote
	// carries it, so that it counts only for what the voter saw.
	Digest string `json:"digest"`
	Status Status `json:"status"`

	// Who asks, and for whom.
	Session string   `json:"session"`
	Tenant  string   `json:"tenant"`
	Agent   string   `json:"agent"`
	User    string   `json:"user"`
	Roles   []string `json:"roles"` // of the subject, at the time

	// What will happen.
	CallID      string          `json:"call_id"`
	Tool        string          `json:"tool"`
	Description string          `json:"description,omitempty"`
	Risk        string          `json:"risk"` // as [Risk.String] gives it
	External    bool            `json:"external,omitempty"`
	Args        json.RawMessage `json:"args"` // canonical, with Secret ones masked
	Repairs     []string        `json:"repairs,omitempty"`
	Preview     Preview         `json:"preview"`

	// Why people are asked; see [Reason] and [Request].
	Rule          string   `json:"rule"`
	Why           string   `json:"why"`
	UntrustedFrom string   `json:"untrusted_from,omitempty"`
	Unsourced     []string `json:"unsourced,omitempty"`

	// Votes fill the Stages in order. A rejection is the last.
	Stages  []Stage   `json:"stages"`
	Votes   []Vote    `json:"votes,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	Started time.Time `json:"started,omitzero"`  // when the call did, if it has
	Outcome Code      `json:"outcome,omitempty"` // how it ended, if it has
}

// A Preview is a tool's account of what a call would do. Every field is optional.
type Preview struct {
	Summary string `json:"summary,omitempty"` // one line, such as "Refund order 1042"
	Target  string `json:"target,omitempty"`  // who or what is affected
	Amount  string `json:"amount,omitempty"`  // with its unit, such as "250.00 EUR"
	Before  string `json:"before,omitempty"`
	After   string `json:"after,omitempty"`
	Diff    string `json:"diff,omitempty"` // a unified diff, for long text
}

// Status is where an Approval stands.
type Status string

// The statuses.
const (
	StatusPending   Status = ledger.Pending
	StatusApproved  Status = ledger.Approved
	StatusRejected  Status = ledger.Rejected  // or revoked
	StatusExpired   Status = ledger.Expired   // before its call started
	StatusWithdrawn Status = ledger.Withdrawn // by the gate: the call was cancelled, refused or asked anew
)

// Resume goes on with a paused session. While any of its approvals is
// undecided, it returns them with [ErrPaused]. Then it runs the stored calls,
// after checking the kill switch, expiry, schema, attributes, policy and
// preview again. If a preview has changed it asks again, at most twice.
//
// Resume also finishes a turn whose process died, and runs deferred calls,
// which it returns as a fresh call-and-result pair. Repeating it returns the
// same Turn until the next prompt. After a failure of the Store or the
// Auditor, approved calls that have not started go on waiting for it.
func (g *Gate) Resume(ctx context.Context, s Session) (Turn, error) {
	return g.reopen(ctx, s, ledger.ToResume, nil)
}

// Defer lets the chat go on while people decide. It answers the waiting calls
// pending_approval, with their approval's ID. Proposing one again joins that
// approval, and a later Resume runs it.
func (g *Gate) Defer(ctx context.Context, s Session) (Turn, error) {
	return g.reopen(ctx, s, ledger.ToDefer, (*ledger.Turn).Defer)
}

// Cancel withdraws the approvals of a paused turn, or if there is none, of all
// deferred calls. It answers the calls cancelled. A second Cancel straight after
// counts as a retry and returns the same Turn, so to end a deferred call as
// well, use [Admin.Revoke].
func (g *Gate) Cancel(ctx context.Context, s Session) (Turn, error) {
	return g.reopen(ctx, s, ledger.ToCancel, (*ledger.Turn).Cancel)
}

func (g *Gate) reopen(ctx context.Context, s Session, intent ledger.Intent, end func(*ledger.Turn, context.Context) error) (Turn, error) {
	w := g.newWork(s)
	turn, err := g.ledger.Reopen(ctx, w.session, intent)
	if err != nil && !errors.Is(err, ErrPaused) {
		return Turn{}, err
	}
	if end == nil {
		return w.drive(ctx, turn, err)
	}
	w.follow(turn)
	return w.finish(ctx, end(turn, ctx))
}

// preview adds the tool's Preview to a call's Verdict, or refuses the call.
func (w *work) preview(ctx context.Context, c *call) {
	if c.Verdict.Refusal.Code != "" || c.tool.Preview == nil {
		return
	}
	p, err := consult(ctx, w, c, c.tool.Preview)
	if err != nil {
		c.err = fmt.Errorf("toolgate: preview of %s: %w", c.Tool, err)
		c.Verdict.Refusal = refusalFor(CodeToolFailed, "", err)
		return
	}
	secrets := c.values(c.tool.Secret)
	mask := shape.Masker(secrets)
	for _, text := range []*string{&p.Summary, &p.Target, &p.Amount, &p.Before, &p.After} {
		*text = strings.ToValidUTF8(mask.Replace(*text), "\uFFFD") // as the Store will give it back
	}
	p.Diff = strings.ToValidUTF8(shape.MaskDiff(p.Diff, secrets), "\uFFFD")
	c.Verdict.Preview = ledger.Preview(p)
}

// masked hides those of values that are Secret arguments.
func (c *call) masked(values []string) []string {
	secrets := c.values(c.tool.Secret)
	slices.Sort(secrets)
	for i, value := range values {
		if _, secret := slices.BinarySearch(secrets, value); secret {
			values[i] = shape.Mask
		}
	}
	return values
}

func (w *work) inline(terms ledger.Terms) bool {
	return w.config.Confirm != nil && terms.UserSuffices()
}

// ask raises the approval that the call at from needs. Unless the user is
// asked inline, it raises those of the reply's later calls with it.
func (w *work) ask(ctx context.Context, from int) error {
	first := &w.calls[from]
	pause := !w.inline(first.Asks.Terms)
	if first.Approval == "" {
		w.preview(ctx, first)
	}
	if refusal := first.Verdict.Refusal; refusal.Code != "" {
		first.Refusal = refusal // for the next step to give
		return ctx.Err()
	}
	if pause {
		if err := w.foresee(ctx, from); err != nil {
			return err
		}
	}
	raised, err := w.turn.Ask(ctx, from, pause, func(i int, a *ledger.Approval) { w.calls[i].describe(a) })
	for _, a := range raised {
		e := w.describe(new(Event), EventDecision, w.holder(a.ID), CodePendingApproval)
		e.Rule = a.Rule
		err = cmp.Or(err, w.tell(ctx, e))
		if pause {
			notify(ctx, w.config.Notify, a)
		}
	}
	if err != nil && pause && len(raised) > 0 {
		return errors.Join(ErrPaused, err)
	}
	return err
}

// foresee finds the later calls that will need people too, and previews them.
func (w *work) foresee(ctx context.Context, from int) error {
	later := w.calls[from+1:]
	if err := w.judge(ctx, later); err != nil {
		return err
	}
	if err := w.turn.Foresee(ctx, from); err != nil {
		return err
	}
	for i := range later {
		c := &later[i]
		if c.Asks != nil && !w.inline(c.Asks.Terms) {
			if w.preview(ctx, c); c.Verdict.Refusal.Code == "" {
				continue
			}
		}
		c.Asks, c.err = nil, nil // it is judged again in its turn
	}
	return ctx.Err()
}

func (c *call) describe(a *ledger.Approval) {
	a.Description, a.Risk, a.External = c.tool.Description, c.tool.Risk.String(), c.tool.External
	a.UntrustedFrom, a.Unsourced = c.request.UntrustedFrom, c.request.Unsourced
}

func (w *work) holder(approval string) *call {
	return &w.calls[slices.IndexFunc(w.calls, func(c call) bool { return c.Approval == approval })]
}

// await has the user decide a lone approval inline, if they can, and else pauses.
func (w *work) await(ctx context.Context, pending []ledger.Approval) error {
	a := pending[0]
	if len(pending) > 1 || !w.inline(a.Terms) {
		w.pending = pending
		return ErrPaused
	}
	confirm := w.config.Confirm
	vote, err := invoke.Limited(ctx, time.Until(a.Expires), w.watch(a.Tool), func(ctx context.Context) (Vote, error) {
		return confirm(ctx, approvalOf(a))
	})
	switch {
	case errors.Is(err, ErrHalted) || !time.Now().Before(a.Expires):
		return nil // the next step says so
	case err != nil:
		return fmt.Errorf("toolgate: confirm: %w", err)
	}
	w.holder(a.ID).standing = vote.Approve && vote.ForSession
	vote.Approver, vote.Digest = Approver{ID: a.Session.User, Tenant: a.Session.Tenant}, a.Digest
	ballot := ballotOf(vote)
	ballot.Inline = true
	if _, err := w.vote(ctx, w.ledger, a.ID, ballot); !errors.Is(err, ErrStale) {
		return err
	}
	return nil
}

// notify calls the host's hook. The Store is written, so a panic there undoes nothing.
func notify(ctx context.Context, hook func(context.Context, Approval), a ledger.Approval) {
	if hook != nil {
		_ = invoke.Safely(func() error { hook(ctx, approvalOf(a)); return nil })
	}
}

func approvalsOf(stored []ledger.Approval) (approvals []Approval) {
	for _, a := range stored {
		approvals = append(approvals, approvalOf(a))
	}
	return approvals
}

func approvalOf(a ledger.Approval) Approval {
	approval := Approval{
		ID: a.ID, Digest: a.Digest, Status: Status(a.Status),
		Session: a.Session.ID, Tenant: a.Session.Tenant, Agent: a.Session.Agent, User: a.Session.User, Roles: slices.Clone(a.Session.Roles),
		CallID: a.CallID, Tool: a.Tool, Description: a.Description, Risk: a.Risk, External: a.External,
		Args: json.RawMessage(a.Args), Repairs: slices.Clone(a.Repairs), Preview: Preview(a.Preview),
		Rule: a.Rule, Why: a.Why, UntrustedFrom: a.UntrustedFrom, Unsourced: a.Unsourced,
		Stages: stagesOf(a.Terms), Created: a.Created, Expires: a.Expires, Started: a.Started, Outcome: Code(a.Outcome),
	}
	for _, v := range a.Votes {
		approval.Votes = append(approval.Votes, Vote{
			Approver: Approver(v.By), Approve: v.Approve, Digest: a.Digest, Comment: v.Comment, At: v.At, Revoked: v.Revoke,
		})
	}
	return approval
}
