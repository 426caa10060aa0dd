package ledger

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/wire"
)

// Defer closes the turn by answering its waiting calls pending_approval, and
// keeps them for a later Reopen.
func (t *Turn) Defer(ctx context.Context) error { return t.end(ctx, t.deferRest) }

func (t *Turn) deferRest() {
	t.ended = true
	t.dropRun() // the host goes on with the chat
	for c := range t.unanswered {
		if c.Refusal.Code != "" {
			t.refuse(c, c.Refusal)
		} else if t.blocked(c) {
			t.refuse(c, Refusal{Code: code.Cancelled, Hint: hintBlocked})
		}
	}
	var deferred []Call
	t.load(t.keys.deferred(), &deferred)
	var waits string
	for c := range t.unanswered {
		waits = cmp.Or(c.Approval, waits)
		later := *c
		later.Group, later.Waits = cmp.Or(c.Group, t.head.Turns), waits
		deferred = append(deferred, later)
		if c.Changes || c.Approval != "" {
			m := t.memo(c.Memo, t.head.PromptNo)
			m.Joined = waits
			t.saveMemo(c.Memo, m)
		}
		t.touch(c)
		c.Approval = "" // it goes with the deferred call
		t.dismiss(c, t.join(c, waits))
	}
	t.saveDeferred(deferred)
}

// join makes a call wait behind an approval that another call holds.
func (t *Turn) join(c *Call, approval string) Refusal {
	c.Waits = approval
	return Refusal{Code: code.PendingApproval, Hint: code.Hint(code.PendingApproval) + " Approval id: " + approval}
}

// unjoin ends the waiting for a deferred call that has got its answer.
func (t *Turn) unjoin(c *Call) {
	if c.Group == 0 {
		return
	}
	if m := t.memo(c.Memo, t.head.PromptNo); m.Joined == c.Waits {
		m.Joined = ""
		t.saveMemo(c.Memo, m)
	}
}

func (t *Turn) saveDeferred(calls []Call) {
	if t.head.Deferred = len(calls); len(calls) == 0 {
		t.delete(t.keys.deferred())
		return
	}
	t.save(t.keys.deferred(), calls)
	waits := map[int]string{}
	for _, c := range calls {
		waits[c.Group] = cmp.Or(c.Approval, waits[c.Group])
	}
	t.enlist("", slices.Sorted(maps.Values(waits))...)
}

// splitDeferred returns the deferred calls that can go on, and those that
// cannot. The calls of one reply go together.
func (t *Turn) splitDeferred() (ready, waiting []Call) {
	var deferred []Call
	t.load(t.keys.deferred(), &deferred)
	undecided := map[int]bool{}
	for _, c := range deferred {
		undecided[c.Group] = undecided[c.Group] || len(t.undecided([]string{c.Approval})) > 0
	}
	for _, c := range deferred {
		if undecided[c.Group] {
			waiting = append(waiting, c)
		} else {
			ready = append(ready, c)
		}
	}
	return ready, waiting
}

// promote opens a paused turn for the deferred calls that are ready, or for
// all. They get new IDs, as the history has answers under the old ones.
func (t *Turn) promote(ctx context.Context, all bool) error {
	return t.run(ctx, func() error {
		if t.loadHead(); t.head.Open != "" || t.head.Deferred == 0 {
			return nil
		}
		ready, waiting := t.splitDeferred()
		if all {
			ready, waiting = slices.Concat(ready, waiting), nil
		}
		if len(ready) == 0 {
			t.Calls, t.stored = waiting, true
			return ErrPaused
		}
		t.number()
		t.Calls, t.Message = ready, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleAssistant}
		for i := range ready {
			c := &ready[i]
			c.pos = i
			c.ID = wire.MakeID(t.callName(c))
			t.Message.ToolCalls = append(t.Message.ToolCalls, openai.ToolCall{
				ID: c.ID, Type: openai.ToolTypeFunction, Function: openai.FunctionCall{Name: c.Tool, Arguments: c.Args},
			})
		}
		t.saveDeferred(waiting)
		t.head.Paused = true
		t.persist(false)
		t.saveHead()
		return nil
	})
}
