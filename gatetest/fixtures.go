package gatetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/store"
)

// A Case is one row of a table test: in a new session, the user says Prompt,
// the model makes the calls Before, a turn each, which must succeed, and then Call.
type Case struct {
	Name    string
	Subject toolgate.Subject
	Prompt  string
	Before  []openai.ToolCall
	Call    openai.ToolCall

	Want toolgate.Code
	Rule string // if set, the rule that must have decided Call
}

// Table runs each case as a subtest, on a Gate of its own made from c.
// Handlers really run: see [Returning].
func Table(t *testing.T, c toolgate.Config, cases []Case) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.Name, func(t *testing.T) {
			if err := tc.run(NewChat(t, c, tc.Subject)); err != nil {
				t.Error(err)
			}
		})
	}
}

func (tc Case) run(chat *Chat) error {
	if err := chat.Say(tc.Prompt); err != nil {
		return err
	}
	for _, call := range tc.Before {
		if err := expect(chat, call, toolgate.CodeOK, ""); err != nil {
			return fmt.Errorf("%s, before the call: %w", call.Function.Name, err)
		}
	}
	return expect(chat, tc.Call, tc.Want, tc.Rule)
}

// expect proposes a call, and says all that is known of it if it ends otherwise than wanted.
func expect(chat *Chat, call openai.ToolCall, want toolgate.Code, wantRule string) error {
	turn, err := chat.Propose(call)
	if len(turn.Results) != 1 {
		return fmt.Errorf("the call was not answered: %w", err)
	}
	got, rule := turn.Results[0], ""
	for _, e := range chat.Events() {
		if e.Kind == toolgate.EventDecision && e.Turn == turn.ID {
			rule = e.Rule
		}
	}
	if got.Code == want && (wantRule == "" || rule == wantRule) {
		return nil
	}
	why := "the model is told " + got.Content
	if len(turn.Pending) > 0 {
		why = turn.Pending[0].Why
	}
	return errors.Join(fmt.Errorf("got %s, want %s: %s", byRule(got.Code, rule), byRule(want, wantRule), why), got.Err)
}

func byRule(code toolgate.Code, rule string) string {
	if rule == "" {
		return string(code)
	}
	return fmt.Sprintf("%s by rule %q", code, rule)
}

// Returning returns t with a Handler that only returns result, so that a test
// can use a real tool's definition without its effect.
func Returning[T any](t toolgate.Tool, result T) toolgate.Tool {
	t.Handler = func(context.Context, toolgate.Call) (any, error) { return result, nil }
	return t
}

// Codes returns the code of each of a turn's results.
func Codes(turn toolgate.Turn) (codes []toolgate.Code) {
	for _, r := range turn.Results {
		codes = append(codes, r.Code)
	}
	return codes
}

// A Chat is one session in which the test plays the user, the model and the
// approvers. It keeps the history as a host must, and fails the test if a
// provider would refuse it. Only Events is safe for concurrent use.
type Chat struct {
	Gate    *toolgate.Gate
	Admin   *toolgate.Admin
	Session toolgate.Session
	History []openai.ChatCompletionMessage

	tb      testing.TB
	audit   *recorder
	pending []toolgate.Approval
	lastID  string
}

// NewChat returns a Chat on a Gate made from c. Unless c says otherwise, it
// has a new memory store and logs nothing. Start with Say.
func NewChat(tb testing.TB, c toolgate.Config, sub toolgate.Subject) *Chat {
	tb.Helper()
	audit := &recorder{next: c.Audit}
	if c.Audit = audit; c.Store == nil {
		c.Store = store.NewMemory()
	}
	gate, err := toolgate.New(c)
	if err != nil {
		tb.Fatal(err)
	}
	admin, err := toolgate.NewAdmin(toolgate.AdminConfig{Store: c.Store, Audit: audit})
	if err != nil {
		tb.Fatal(err)
	}
	return &Chat{Gate: gate, Admin: admin, Session: toolgate.Session{ID: rand.Text(), Subject: sub}, tb: tb, audit: audit}
}

// Say begins a prompt with a message of the user.
func (c *Chat) Say(text string) error {
	history := append(slices.Clip(c.History), openai.ChatCompletionMessage{Role: openai.ChatMessageRoleUser, Content: text})
	err := c.Gate.Begin(c.tb.Context(), c.Session, history)
	if err == nil {
		c.History = history
	}
	return err
}

// Propose executes a reply that makes the calls.
func (c *Chat) Propose(calls ...openai.ToolCall) (toolgate.Turn, error) {
	c.tb.Helper()
	return c.Keep(c.Gate.Execute(c.tb.Context(), c.Session, Calls(calls...)))
}

// Approve casts all the votes that the pending approvals need, and resumes.
func (c *Chat) Approve() (toolgate.Turn, error) {
	c.tb.Helper()
	for _, a := range c.pending {
		for i, stage := range a.Stages {
			for j := range stage.Count {
				c.vote(a, stage, fmt.Sprintf("approver-%d-%d", i+1, j+1), toolgate.Vote{Approve: true})
			}
		}
	}
	return c.Keep(c.Gate.Resume(c.tb.Context(), c.Session))
}

// Reject rejects the pending approvals, and resumes.
func (c *Chat) Reject(comment string) (toolgate.Turn, error) {
	c.tb.Helper()
	for _, a := range c.pending {
		c.vote(a, a.Stages[0], "approver-1-1", toolgate.Vote{Comment: comment})
	}
	return c.Keep(c.Gate.Resume(c.tb.Context(), c.Session))
}

func (c *Chat) vote(a toolgate.Approval, stage toolgate.Stage, id string, v toolgate.Vote) {
	c.tb.Helper()
	if len(stage.Roles) == 0 {
		id = a.User
	}
	v.Approver, v.Digest = toolgate.Approver{ID: id, Tenant: a.Tenant, Roles: stage.Roles}, a.Digest
	if _, err := c.Admin.Decide(c.tb.Context(), a.ID, v); err != nil {
		c.tb.Fatal(err)
	}
}

// Keep adds a turn to the history, once, and returns its arguments. Wrap it
// around any call of the Gate: chat.Keep(chat.Gate.Cancel(ctx, chat.Session)).
func (c *Chat) Keep(turn toolgate.Turn, err error) (toolgate.Turn, error) {
	c.tb.Helper()
	if len(turn.Pending) > 0 {
		c.pending = turn.Pending
	}
	if len(turn.Messages) > 0 && (turn.ID == "" || turn.ID != c.lastID) {
		c.History, c.lastID = append(c.History, turn.Messages...), turn.ID
		if err := toolgate.CheckHistory(turn.Messages); err != nil {
			c.tb.Fatal(err)
		}
	}
	return turn, err
}

// Events returns the audit trail so far, of the Gate and the Admin.
func (c *Chat) Events() []toolgate.Event {
	c.audit.mu.Lock()
	defer c.audit.mu.Unlock()
	return slices.Clone(c.audit.events)
}

type recorder struct {
	next   toolgate.Auditor
	mu     sync.Mutex
	events []toolgate.Event
}

func (r *recorder) Audit(ctx context.Context, e toolgate.Event) error {
	if r.next != nil {
		if err := r.next.Audit(ctx, e); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
	return nil
}
