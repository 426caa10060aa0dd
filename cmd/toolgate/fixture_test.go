package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/store/postgres"
	"github.com/toolgate/toolgate/store/sqlite"
)

// shop returns the tools of the host that the scripts work with.
func shop() (*toolgate.Registry, error) {
	type order struct {
		Order string `json:"order"`
	}
	type refund struct {
		Order  string  `json:"order"`
		Amount float64 `json:"amount"`
		Note   string  `json:"note,omitempty"`
		PIN    string  `json:"pin,omitempty"`
	}
	type mail struct {
		To string `json:"to"`
	}
	return toolgate.NewRegistry(
		toolgate.NewTool(toolgate.Tool{Name: "get_order", Risk: toolgate.Read},
			func(context.Context, toolgate.Call, order) (string, error) { return "paid", nil }),
		toolgate.NewTool(toolgate.Tool{Name: "send_email", Risk: toolgate.Write, External: true, Targets: []string{"/to"}},
			func(context.Context, toolgate.Call, mail) (string, error) { return "sent", nil }),
		toolgate.NewTool(toolgate.Tool{Name: "make_admin", Risk: toolgate.Write, HumanOnly: true},
			func(context.Context, toolgate.Call, struct{}) (string, error) { return "made", nil }),
		toolgate.NewTool(toolgate.Tool{
			Name: "refund", Risk: toolgate.Write, Targets: []string{"/order"}, Secret: []string{"/pin"},
			Attributes: func(context.Context, toolgate.Call) (map[string]any, error) {
				return map[string]any{"owner": "user7"}, nil
			},
			Preview: func(_ context.Context, c toolgate.Call) (toolgate.Preview, error) {
				var r refund
				err := c.Args.Decode(&r)
				return toolgate.Preview{Summary: "Refund order " + r.Order + r.Note, Diff: "-paid\n+refunded" + r.Note}, err
			},
		}, func(_ context.Context, _ toolgate.Call, r refund) (string, error) {
			if r.Order == "lost" {
				return "", &toolgate.ToolError{OutcomeUnknown: true}
			}
			return "refunded", nil
		}),
	)
}

// agent is the script command "agent SESSION [TOOL ARGUMENTS]". It has a real
// Gate on $TOOLGATE_STORE take a call or, without one, resume, and prints the
// code. It sets $ID and $DIGEST to those of the approval that is pending.
func agent(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	var db interface {
		store.Store
		Close() error
	}
	var err error
	if address := ts.Getenv(envStore); strings.HasPrefix(address, "postgres") {
		db, err = postgres.Open(ctx, address)
	} else {
		db, err = sqlite.Open(ctx, ts.MkAbs(address))
	}
	ts.Check(err)
	defer db.Close()
	registry, err := shop()
	ts.Check(err)
	policy, err := policyfile.Load(ts.MkAbs("policy.yaml"), registry)
	ts.Check(err)
	gate, err := toolgate.New(toolgate.Config{Registry: registry, Policy: policy, Store: db, Audit: toolgate.SlogAuditor(slog.New(slog.DiscardHandler))})
	ts.Check(err)

	s := toolgate.Session{ID: args[0], Subject: toolgate.Subject{Agent: "bot", User: "user7", Tenant: "acme", Roles: []string{"support"}}}
	var turn toolgate.Turn
	if len(args) == 1 {
		turn, err = gate.Resume(ctx, s)
	} else {
		ts.Check(gate.Begin(ctx, s, []openai.ChatCompletionMessage{{Role: "user", Content: "Help me"}}))
		turn, err = gate.Execute(ctx, s, openai.ChatCompletionResponse{Choices: []openai.ChatCompletionChoice{{Message: openai.ChatCompletionMessage{
			ToolCalls: []openai.ToolCall{{ID: "call", Function: openai.FunctionCall{Name: args[1], Arguments: args[2]}}},
		}}}})
	}
	if !errors.Is(err, toolgate.ErrPaused) && !errors.Is(err, toolgate.ErrHalted) {
		ts.Check(err)
	}
	for _, a := range turn.Pending {
		ts.Setenv("ID", a.ID)
		ts.Setenv("DIGEST", a.Digest)
	}
	ts.Check(json.NewEncoder(ts.Stdout()).Encode([]any{turn.Results[0].Code, json.RawMessage(turn.Results[0].Content)}))
}
