package ledger

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/store"
)

// record is a stored turn.
type record struct {
	Name    string                       `json:"name"`
	Message openai.ChatCompletionMessage `json:"message"`
	Calls   []Call                       `json:"calls"`
}

// persist writes a stored turn, or those of its calls that have changed.
func (t *Turn) persist(exists bool) {
	h := &t.head
	h.Step = rand.Int() //nolint:gosec // it must be unique, not secret
	t.step, t.tried, h.Open, h.Deadline = h.Step, h.Step, t.key, t.deadline
	if !exists {
		t.save(t.keys.turn(t.key), record{t.Name, t.Message, t.Calls})
		if !h.Listed {
			t.enlist("")
		}
		if h.Run != "" && h.Run != t.key { // a pause has saved it already
			t.saveRun()
		}
	} else {
		for _, u := range t.undo {
			t.save(t.keys.slot(t.key, u.call.pos), u.call.State)
		}
	}
	if !t.closed {
		return
	}
	if h.Paused || t.resumed {
		h.Last, h.Repeat = t.key, int(cmp.Or(t.intent, ToResume))
	}
	if h.Open, h.Paused = "", false; h.Last == t.key {
		t.delist()
	}
	changed := slices.ContainsFunc(t.Calls, func(c Call) bool { return c.Changes && c.Started })
	if !changed && !t.adopted && h.Last != t.key && h.Run != t.key {
		// Nothing came of the reply, so it may be executed again.
		t.delete(t.keys.turn(t.key))
		for i := range t.Calls {
			t.delete(t.keys.slot(t.key, i))
		}
	}
}

// reload replaces the turn with what the Store has under its key. It returns
// ErrBusy if another process is working on it.
func (t *Turn) reload(ctx context.Context) error {
	t.forget()
	return t.run(ctx, func() error {
		t.fetch(t.headKey, haltsKey, t.keys.turn(t.key))
		if t.loadHead(); t.head.Open == t.key && t.head.Deadline != 0 {
			return ErrBusy
		}
		t.loadTurn()
		return nil
	})
}

func (t *Turn) loadTurn() {
	var r record
	if !t.load(t.keys.turn(t.key), &r) {
		t.fail(fmt.Errorf("%w: the turn is no longer in the store", ErrBusy))
		return
	}
	keys := make([]string, len(r.Calls))
	for i := range keys {
		keys[i] = t.keys.slot(t.key, i)
	}
	slots, err := t.ledger.Store.Get(t.ctx, keys...)
	if err != nil {
		t.fail(err)
		return
	}
	for i, slot := range slots {
		if i < len(t.Calls) {
			r.Calls[i].Outcome = t.Calls[i].Outcome
		}
		if r.Calls[i].pos = i; slot.Version != store.Absent {
			r.Calls[i].State = State{}
			t.fail(decode(slot, &r.Calls[i].State))
		}
	}
	if t.err != nil {
		return
	}
	// The gate holds pointers into Calls.
	t.Message, t.Calls = r.Message, append(t.Calls[:0], r.Calls...)
	t.progress = progress{
		Name: r.Name, Spent: t.Spent, key: t.key, keyed: t.keyed,
		started: true, stored: true, adopted: true, closed: t.head.Open != t.key, step: t.head.Step,
	}
	t.limit = nil
}
