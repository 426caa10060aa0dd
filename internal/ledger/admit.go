package ledger

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/internal/code"
)

const (
	maxBatch = 64
	// An approval is asked for once, and again at most twice if the world changes.
	maxAsks = 3
)

// Next returns the bounds of the calls to take next: one that may change
// something, a run of reads, or a run of calls that are past the budget. A read
// that repeats one before it starts a new run, so that the loop guard sees the
// first one's result.
func (t *Turn) Next() (from, to int) {
	for from = t.next; from < len(t.Calls) && t.Calls[from].Code != ""; {
		from++
	}
	to = min(from+1, len(t.Calls))
	for to < len(t.Calls) && to-from < maxBatch && joins(t.Calls[from:to], &t.Calls[to]) {
		to++
	}
	return from, to
}

// joins reports whether c can be taken together with the calls before it.
func joins(batch []Call, c *Call) bool {
	alone := func(c *Call) bool { return c.Changes || c.Approval != "" }
	switch first := &batch[0]; {
	case c.Code != "":
		return false
	case first.Refusal.Stop != nil:
		return c.Refusal.Stop != nil
	default:
		return !alone(first) && !alone(c) && !repeats(batch, c)
	}
}

func repeats(earlier []Call, c *Call) bool {
	for i := range earlier {
		if earlier[i].Memo == c.Memo {
			return true
		}
	}
	return false
}

// Barred returns the refusal that a call will get whatever the policy says,
// if any, so that the gate can spare its hooks.
func (t *Turn) Barred(ctx context.Context, c *Call) Refusal {
	t.ctx = ctx
	if stop := t.halted(t.session, c.Tool); stop != nil {
		return stop.refusal()
	}
	if t.limit != nil && c.pos >= t.fit {
		return t.limit.refusal()
	}
	return c.Refusal
}

// Admit answers each of the calls that Next gave, or claims it and marks it
// Running. It stops at a call that needs approval, and sets its Asks.
func (t *Turn) Admit(ctx context.Context, from, to int) error {
	if t.next > 0 {
		t.rows = slices.DeleteFunc(t.rows, t.spare)
	}
	return t.advance(ctx, func() {
		t.checkLease()
		t.prefetch(t.Calls[from:to])
		var work time.Duration
		for i := from; i < to; i++ {
			c := &t.Calls[i]
			t.touch(c)
			refusal, need := t.screen(c)
			if c.Asks = need; need != nil {
				break
			}
			if refusal.Code != "" {
				t.refuse(c, refusal)
				continue
			}
			t.claim(c)
			work += c.Verdict.Timeout
		}
		t.extend(work)
	})
}

func (t *Turn) prefetch(calls []Call) {
	var keys []string
	for i := range calls {
		if c := &calls[i]; t.cached(c.Memo) == nil {
			keys = append(keys, c.Memo)
		}
	}
	t.fetch(keys...)
}

// extend keeps the turn busy for as long as some work may take, and the hooks
// of the calls that have yet to be judged.
func (t *Turn) extend(work time.Duration) {
	for c := range t.unanswered {
		if !c.Running {
			work += c.Hooks
		}
	}
	t.deadline = millis(t.now.Add(work + t.ledger.Grace))
}

// screen decides what becomes of a call: it is refused, needs approval, or neither.
func (t *Turn) screen(c *Call) (Refusal, *Need) {
	t.hold(haltsKey)
	if stop := t.halted(t.session, c.Tool); stop != nil {
		return stop.refusal(), nil
	}
	refusal := cmp.Or(c.Verdict.Refusal, c.Refusal)
	if stop := cmp.Or(c.Refusal.Stop, refusal.Stop); stop != nil {
		return stop.refusal(), nil
	}
	m := t.memo(c.Memo, t.head.PromptNo)
	// A call that has waited for a person passed the guard when it was proposed.
	fresh := c.Approval == "" && c.Group == 0
	switch {
	case fresh && t.head.Prompt.Looping(m.Trace, c.Polls):
		return Refusal{Code: code.LoopDetected}, nil
	case refusal.Code != "":
		return refusal, nil
	case t.blocked(c):
		return Refusal{Code: code.Cancelled, Hint: hintBlocked}, nil
	case c.Changes && !c.Repeatable && m.Unknown > 0:
		return Refusal{Code: code.DuplicateCall, Hint: hintUnsettled}, nil
	case c.Changes && !c.Repeatable && m.Succeeded:
		return Refusal{Code: code.DuplicateCall}, nil
	case fresh && m.Rejected:
		return Refusal{Code: code.Rejected}, nil
	}
	if fresh && m.Joined != "" {
		switch a := t.approval(t.session.Tenant, m.Joined); {
		case a.Status == Pending || a.Status == Approved || a.CallDigest != c.Digest: // the deferred call may yet run
			return t.join(c, a.ID), nil
		case a.Status == Rejected && a.PromptNo == t.head.PromptNo:
			return Refusal{Code: code.Rejected}, nil
		}
	}

	need := c.Verdict.Need
	if need != nil && m.Standing && need.Terms.UserSuffices() {
		need = nil
	}
	if refusal, need = t.checkQuotas(c, need); refusal.Code != "" || c.Approval == "" {
		return refusal, need
	}
	return t.checkApproval(c, need)
}

const (
	hintBlocked   = "This call did not run, because an earlier call of the same reply did not succeed."
	hintUnsettled = "An identical call may already have taken effect, so this one did not run. A person must check."
	hintUnstable  = "This call did not run: what it would do kept changing while it waited for approval."
)

// blocked reports whether a change proposed before c has been answered and did not succeed.
func (t *Turn) blocked(c *Call) bool {
	if !c.Changes {
		return false
	}
	for i := range c.pos {
		if e := &t.Calls[i]; e.Changes && e.Group == c.Group && e.Code != "" && e.Code != code.OK {
			return true
		}
	}
	return false
}

// checkApproval screens a call by the approval that was raised for it.
func (t *Turn) checkApproval(c *Call, need *Need) (Refusal, *Need) {
	a := t.approval(t.session.Tenant, c.Approval)
	switch a.Status {
	case Rejected:
		return Refusal{Code: code.Rejected, Hint: a.rejection(), Rule: a.Rule}, nil
	case Expired:
		return Refusal{Code: code.Expired, Rule: a.Rule}, nil
	case Pending:
		return Refusal{}, &a.Need
	case Approved:
	default:
		return Refusal{Code: code.Cancelled}, nil
	}
	switch {
	case a.Preview == c.Verdict.Preview && (need == nil || a.Terms.covers(need.Terms)):
		return Refusal{}, nil
	case c.Asked >= maxAsks:
		return Refusal{Code: code.Cancelled, Hint: hintUnstable, Rule: a.Rule}, nil
	}
	return Refusal{}, cmp.Or(need, &a.Need)
}

// claim uses up a call's approval, reserves its quotas and marks it started.
func (t *Turn) claim(c *Call) {
	c.Running, c.Started = true, true
	if c.Changes {
		t.take()
		c.Key = t.memo(c.Memo, t.head.PromptNo).RetryKey
	}
	if c.Key == "" {
		c.Key = t.callName(c)
	}
	t.amend(c, func(a *Approval) { a.Started, c.Rule = t.now, a.Rule })
	t.charge(c)
}

// release undoes the claim of a call whose handler was never started.
func (t *Turn) release(c *Call) {
	t.touch(c)
	c.Running, c.Started = false, false
	t.amend(c, func(a *Approval) { a.Started = time.Time{} })
	t.refund(c.Charges)
	c.Charges = nil
}

// callName identifies a call among those of all sessions.
func (t *Turn) callName(c *Call) string { return t.Name + "-" + strconv.Itoa(c.pos) }

// Overdue reports whether a claimed call must not start, because its claim
// could run out, and the call be taken for dead, before its timeout does.
func (t *Turn) Overdue(c *Call) bool {
	return c.Changes && millis(time.Now().Add(c.Verdict.Timeout)) > t.deadline
}
