package gatetest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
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

// Table runs each case as a subtest, on a Gate of its own made from c. If c
// has a Store, they share its quotas. Handlers really run: see [Returning].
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
