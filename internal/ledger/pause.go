package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/code"
)

// capRule is the rule named when a user has too many approvals pending.
const capRule = "approval-cap"

const hintCap = "Too many calls are already waiting for approval. Try again when some have been decided."

// Foresee sets Asks on the calls after the one at from that will need
// approval too, as far as can be told now. They must have their Verdicts.
func (t *Turn) Foresee(ctx context.Context, from int) error {
	return t.run(ctx, func() error {
		t.loadHead()
		doomed := false
		asked := map[string]bool{t.Calls[from].Memo: true}
		for i := from + 1; i < len(t.Calls); i++ {
			c := &t.Calls[i]
			if c.Asks = nil; c.Approval != "" || doomed && c.Changes || asked[c.Memo] && !c.Repeatable {
				continue
			}
			state := c.State
			refusal, need := t.screen(c)
			c.State = state
			doomed = doomed || c.Changes && refusal.Code != ""
			c.Asks, asked[c.Memo] = need, true
		}
		return nil
	})
}

// Ask raises an approval for each call that Asks, from the one at from on,
// and leaves the turn idle. describe fills in what people need to know. With
// pause, the host is about to be told, and only it can finish the turn.
func (t *Turn) Ask(ctx context.Context, from int, pause bool, describe func(int, *Approval)) (raised []Approval, err error) {
	err = t.advance(ctx, func() {
		raised = nil
		last := t.Calls[from].Approval
		for i := from; i < len(t.Calls) && (pause || i == from); i++ {
			c := &t.Calls[i]
			if c.Asks == nil || c.Approval != "" && t.approval(t.session.Tenant, c.Approval).Status == Pending {
				continue
			}
			t.touch(c)
			t.withdraw(c.Approval)
			a := t.draft(c)
			describe(i, &a)
			if !t.raise(&a) {
				if i == from {
					t.refuse(c, Refusal{Code: code.DeniedByPolicy, Hint: hintCap, Rule: capRule})
					return
				}
				break
			}
			c.Approval, c.Asked = a.ID, c.Asked+1
			raised, last = append(raised, a), a.ID
		}
		t.take()
		t.deadline = 0
		if pause {
			t.head.Paused = true
			t.enlist(t.key, last)
			t.saveRun()
		}
	})
	if err != nil {
		return nil, err
	}
	t.resumed = t.resumed || t.head.Paused && t.stored
	return raised, nil
}

// Pending returns the undecided approvals that the turn's calls wait for.
func (t *Turn) Pending(ctx context.Context) (pending []Approval, err error) {
	if !t.closed && (!t.stored || t.deadline != 0) {
		return nil, nil
	}
	var ids []string
	for i := range t.Calls {
		if c := &t.Calls[i]; c.Code == "" && c.Approval != "" || c.Code == code.PendingApproval && t.closed {
			ids = append(ids, cmp.Or(c.Approval, c.Waits))
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	t.forget()
	err = t.run(ctx, func() error {
		pending = t.undecided(ids)
		return nil
	})
	return pending, err
}

// undecided returns those of the approvals whose votes still matter.
func (t *Turn) undecided(ids []string) (pending []Approval) {
	ids = slices.Compact(slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" }))
	keys := []string{t.headKey, haltsKey}
	for _, id := range ids {
		keys = append(keys, approvalKey(t.session.Tenant, id))
	}
	t.fetch(keys...)
	for _, id := range ids {
		if a := t.approval(t.session.Tenant, id); a.Status == Pending && t.halted(t.session, a.Tool) == nil {
			pending = append(pending, a)
		}
	}
	return pending
}

// An Intent is what the host means to do with the turn that it reopens.
type Intent uint8

// The intents.
const (
	ToResume Intent = iota + 1
	ToDefer
	ToCancel
)

// Reopen returns the session's open turn; failing that, a new one for its
// deferred calls; failing that, the one that was reopened last. If deferred
// calls are all still undecided, they come with ErrPaused. A retry of the last
// Resume or Cancel gets its turn again, and not these.
func (l *Ledger) Reopen(ctx context.Context, s Session, intent Intent) (*Turn, error) {
	t := l.NewTurn(s)
	t.resumed, t.intent = true, intent
	if err := t.attach(ctx, t.keys.waiting()); err != nil {
		return nil, err
	}
	if err := t.checkListed(); err != nil && intent != ToCancel {
		return nil, err
	}
	again := t.head.Last != "" && t.head.Repeat == int(intent)
	if t.head.Open == "" && t.head.Deferred > 0 && (intent == ToResume || intent == ToCancel && !again) {
		if err := t.promote(ctx, intent == ToCancel); err != nil && (!again || !errors.Is(err, ErrPaused)) {
			return t, err
		}
	}
	if t.key = cmp.Or(t.head.Open, t.head.Last); t.key == "" {
		return nil, fmt.Errorf("%w: the session has no paused or deferred calls", ErrNotFound)
	}
	return t, t.reload(ctx)
}
