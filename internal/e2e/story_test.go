//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

// A step is one thing that a host does in a session.
type step struct {
	method string   // of the gate
	calls  []string // what the reply of an Execute proposes
}

var (
	begin, decide, resume, postpone = step{method: "Begin"}, step{method: "Decide"}, step{method: "Resume"}, step{method: "Defer"}
	answer                          = execute()
)

func execute(calls ...string) step { return step{"Execute", calls} }

// A session's ID starts with the name of its story.
var stories = map[string][]step{
	"waived":   {begin, execute("mail", "small", "small2"), answer},
	"approved": {begin, execute("mail", "small", "large"), decide, resume, answer},
	"rejected": {begin, execute("large"), decide, resume, answer},
	"deferred": {begin, execute("large"), postpone, begin, execute("small"), decide, resume, answer},
}

var storyNames = []string{"waived", "approved", "rejected", "deferred"}

func storyOf(id string) string {
	name, _, _ := strings.Cut(id, "-")
	return name
}

// reply is the same each time, as a reply that the host has kept would be.
func (s step) reply(id string, n int) openai.ChatCompletionResponse {
	if len(s.calls) == 0 {
		return gatetest.Answer("Done.")
	}
	var calls []openai.ToolCall
	for _, name := range s.calls {
		c := call("pay", payment{Ref: id + "/" + name, Amount: 10})
		switch name {
		case "mail":
			c.Function.Name = name
		case "large":
			c = call("pay", payment{Ref: id + "/" + name, Amount: 500})
		}
		c.ID = "call_" + name
		calls = append(calls, c)
	}
	reply := gatetest.Calls(calls...)
	reply.ID = fmt.Sprint(id, "-", n)
	return reply
}

// An entry is a line of the journal in which the host keeps a session.
type entry struct {
	Done     int    // steps
	Key      string // entries with the same one hold the same messages
	Messages []openai.ChatCompletionMessage
	Trouble  string // an error that came with the messages
}

// A chat is a session's journal, read.
type chat struct {
	id      string
	done    int
	history []openai.ChatCompletionMessage
	seen    map[string][]openai.ChatCompletionMessage
	trouble bool
}

func (w world) chat(id string) (*chat, error) {
	c := &chat{id: id, seen: map[string][]openai.ChatCompletionMessage{}}
	entries, err := notes[entry](w, "journal/"+id)
	for _, e := range entries {
		err = errors.Join(err, c.add(e))
	}
	return c, err
}

func (c *chat) add(e entry) error {
	c.done, c.trouble = max(c.done, e.Done), c.trouble || e.Trouble != ""
	switch before, ok := c.seen[e.Key]; {
	case len(e.Messages) == 0:
	case !ok:
		c.seen[e.Key], c.history = e.Messages, append(c.history, e.Messages...)
	case !reflect.DeepEqual(before, e.Messages):
		return fmt.Errorf("turn %s came back different: %v, then %v", e.Key, before, e.Messages)
	}
	return nil
}

// keep writes down what the gate has returned, unless the step must be taken again.
func (h *host) keep(c *chat, done int, turn toolgate.Turn, err error) error {
	e := entry{Done: done, Key: turn.ID, Messages: turn.Messages}
	switch {
	case err == nil || errors.Is(err, toolgate.ErrPaused):
	case len(turn.Messages) == 0:
		return err
	default:
		e.Trouble = err.Error()
	}
	if turn.ID == "" || turn.Done {
		e.Key = fmt.Sprint("step ", done)
	}
	if err := h.note("journal/"+c.id, e); err != nil {
		return err
	}
	// From the file, so that its messages compare with those of other processes.
	again, err := h.chat(c.id)
	again.done = done
	*c = *again
	return err
}

// play takes a session on from where its journal stands, up to a number of
// steps or, with none, to its end.
func (h *host) play(ctx context.Context, id string, limit int) error {
	c, err := h.chat(id)
	steps := stories[storyOf(id)]
	if limit > 0 {
		steps = steps[:limit]
	}
	for err == nil && c.done < len(steps) {
		turn, stepErr := h.take(ctx, c, steps[c.done])
		err = h.keep(c, c.done+1, turn, stepErr)
	}
	return err
}

func (h *host) take(ctx context.Context, c *chat, s step) (turn toolgate.Turn, err error) {
	if s.method == "Decide" {
		return turn, h.vote(ctx, c.id, storyOf(c.id) != "rejected", voters...)
	}
	defer h.during(s.method)()
	switch s.method {
	case "Begin":
		prompt := user(fmt.Sprint("Pay supplier-1, part ", c.done))
		if err = h.gate.Begin(ctx, session(c.id), append(c.history, prompt...)); err == nil || errors.Is(err, toolgate.ErrPaused) {
			turn.Messages = prompt
		}
		return turn, err
	case "Execute":
		return h.gate.Execute(ctx, session(c.id), s.reply(c.id, c.done))
	case "Defer":
		turn, err = h.gate.Defer(ctx, session(c.id))
	case "Resume":
		turn, err = h.gate.Resume(ctx, session(c.id))
	}
	if errors.Is(err, toolgate.ErrNotFound) && c.trouble { // it was cancelled before it could pause
		return turn, nil
	}
	return turn, err
}
