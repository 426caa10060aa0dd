package ledger

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/shape"
)

// Content is what the model is told of a Refusal.
func (r Refusal) Content() string { return shape.Failure(r.Code, cmp.Or(r.Hint, code.Hint(r.Code))) }

// refuse answers a call that does not run, and shows the answer to the loop guard.
func (t *Turn) refuse(c *Call, r Refusal) {
	p := &t.head.Prompt
	if r.Code == code.LoopDetected && r.Stop == nil {
		p.Warn()
		r.Stop = stopFor(p.Err())
	}
	t.dismiss(c, r)
	// A halt or a spent budget says nothing of the call, which may run once it is lifted.
	if r.Stop != nil || r.Code == code.LoopDetected {
		return
	}
	m := t.memo(c.Memo, t.head.PromptNo)
	m.Rejected = m.Rejected || r.Code == code.Rejected
	p.Observe(&m.Trace, c.Content)
	t.saveMemo(c.Memo, m)
}

// dismiss answers a call that does not run, and withdraws its approval.
func (t *Turn) dismiss(c *Call, r Refusal) {
	t.touch(c)
	c.Code, c.Content, c.Rule, c.Stop = r.Code, r.Content(), r.Rule, r.Stop
	t.withdraw(c.Approval)
	if r.Spoke && !c.Trusted {
		t.taint(c.Tool)
	}
	if r.Code != code.PendingApproval {
		t.unjoin(c)
	}
}

// Record stores the Outcome of each Running call between the bounds.
// It ignores cancellation: what has happened must be written down.
func (t *Turn) Record(ctx context.Context, from, to int) error {
	return t.advance(context.WithoutCancel(ctx), func() {
		for i := from; i < to; i++ {
			if c := &t.Calls[i]; c.Running {
				t.conclude(c, c.Outcome)
			}
		}
	})
}

// conclude answers a call that was started.
func (t *Turn) conclude(c *Call, o Outcome) {
	t.touch(c)
	c.Running, c.Code, c.Content, c.Stop = false, o.Code, o.Content, o.Stop
	t.unjoin(c)
	t.amend(c, func(a *Approval) { a.Outcome = o.Code })

	m := t.memo(c.Memo, t.head.PromptNo)
	fresh := t.head.Prompt.Observe(&m.Trace, o.Content)
	m.Standing = m.Standing || c.Verdict.Standing
	switch {
	case o.Spoke && !c.Trusted:
		t.taint(c.Tool)
	case o.Code == code.OK && c.Trusted && fresh:
		t.keepResult(c.Args, o.Content)
	}
	switch {
	case o.Code == code.ToolFailed && !o.Finished:
		t.refund(c.Charges)
		if c.Changes {
			m.RetryKey = c.Key
		}
	case o.Code == code.OutcomeUnknown:
		m.Unknown++
		m.RetryKey = ""
		t.saveUnknown(c)
	case c.Changes:
		m.Succeeded, m.RetryKey = true, ""
	}
	t.saveMemo(c.Memo, m)
}

// Cancel answers the calls that are left, and withdraws their approvals.
func (t *Turn) Cancel(ctx context.Context) error { return t.end(ctx, t.cancelRest) }

func (t *Turn) cancelRest() {
	t.ended = true
	for c := range t.unanswered {
		t.dismiss(c, Refusal{Code: code.Cancelled})
	}
}

func (t *Turn) unanswered(yield func(*Call) bool) {
	for i := t.next; i < len(t.Calls); i++ {
		if c := &t.Calls[i]; c.Code == "" && !yield(c) {
			return
		}
	}
}
