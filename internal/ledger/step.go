package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/store"
)

// advance runs fn as one transaction on the turn and its session.
func (t *Turn) advance(ctx context.Context, fn func()) error {
	before := t.progress
	t.undo = t.undo[:0]
	err := t.run(ctx, func() error {
		t.rollBack(before)
		if err := t.enter(); err != nil || t.err != nil {
			return err
		}
		fn()
		t.leave(before)
		return nil
	})
	if err != nil {
		t.rollBack(before)
	}
	if errors.Is(err, ErrMoved) {
		return cmp.Or(t.reload(ctx), err)
	}
	return err
}

// end runs fn, which answers all the calls that are left.
func (t *Turn) end(ctx context.Context, fn func()) error {
	for !t.closed {
		if err := t.advance(ctx, fn); err != nil && !errors.Is(err, ErrMoved) {
			return err
		}
	}
	return nil
}

// touch must come before any change to a call's State.
func (t *Turn) touch(c *Call) {
	if n := len(t.undo); n == 0 || t.undo[n-1].call != c {
		t.undo = append(t.undo, undo{c, c.State})
	}
}

func (t *Turn) rollBack(to progress) {
	for _, u := range slices.Backward(t.undo) {
		u.call.State = u.state
	}
	t.progress, t.undo = to, t.undo[:0]
}

// enter checks that the turn is still ours, and starts it if it is new.
func (t *Turn) enter() error {
	t.loadHead()
	h := &t.head
	switch {
	case h.Nonce == "":
		return errNotBegun
	case t.stored && (h.Open != t.key || h.Step != t.step), !t.stored && t.storedBefore():
		return ErrMoved
	case t.started:
		t.extend(0)
		return nil
	case h.Open != "":
		return ErrBusy
	}
	t.number()
	if t.keyed && slices.ContainsFunc(t.Calls[1:], func(c Call) bool { return c.Changes && c.Refusal.Code == "" }) {
		// Otherwise each process that executes this reply would run the calls
		// before the change, and together they would look like a loop.
		t.take()
	}
	spent := h.Prompt.Tokens
	fit, stop := t.spend(&h.Prompt)
	t.Spent = h.Prompt.Tokens - spent
	for i := fit; i < len(t.Calls); i++ {
		t.touch(&t.Calls[i])
		t.Calls[i].Refusal = stop.refusal()
	}
	t.extend(0)
	return nil
}

// take makes the turn a stored one, which holds the session.
func (t *Turn) take() {
	if !t.stored && t.head.Open != "" {
		t.fail(ErrBusy)
	}
	t.stored = true
}

// leave writes what a step has changed, and closes the turn after its last answer.
func (t *Turn) leave(before progress) {
	for t.next < len(t.Calls) && t.Calls[t.next].Code != "" {
		t.next++
	}
	if t.next == len(t.Calls) {
		t.close()
	}
	if t.stored {
		t.persist(before.stored)
	}
	t.saveHead()
}

func (t *Turn) close() {
	h := &t.head
	t.closed, t.deadline = true, 0
	h.Context += wire.Size(t.Message)
	var ran, excused bool
	for i := range t.Calls {
		c := &t.Calls[i]
		h.Context += len(c.Content)
		ran = ran || c.Started
		excused = excused || c.Stop != nil || c.Group != 0
	}
	switch {
	case len(t.Calls) == 0:
		t.dropRun()
		t.delist()
	case ran || !excused && !t.ended:
		if h.Prompt.EndTurn(ran); !ran && h.Prompt.Err() != nil {
			last := &t.Calls[len(t.Calls)-1]
			t.touch(last)
			last.Stop = stopFor(h.Prompt.Err())
		}
	}
}

// spare reports whether a cached record can go before the next batch: a long
// reply must not make the cache long.
func (t *Turn) spare(r store.Record) bool {
	return r.Key != t.headKey && r.Key != haltsKey && r.Key != t.recordKey
}
