package main

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/store"
)

type payment struct {
	Invoice string `json:"invoice"`
	To      string `json:"to"`
	Euros   int    `json:"euros" minimum:"1"`
}

func pay(_ context.Context, _ toolgate.Call, p payment) (string, error) {
	// A real one passes the Call's IdempotencyKey to the bank.
	fmt.Printf("bank: %d EUR sent to %q\n", p.Euros, p.To)
	return "sent", nil
}

func preview(_ context.Context, call toolgate.Call) (toolgate.Preview, error) {
	var p payment
	err := call.Args.Decode(&p)
	return toolgate.Preview{Summary: "Pay invoice " + p.Invoice, Target: p.To, Amount: fmt.Sprint(p.Euros, " EUR")}, err
}

// newGate is the same in every process.
func newGate(db store.Store, trail toolgate.Auditor) (*toolgate.Gate, error) {
	registry, err := toolgate.NewRegistry(toolgate.NewTool(toolgate.Tool{
		Name: "pay", Description: "Pay an invoice.", Risk: toolgate.Destructive,
		Targets: []string{"/to"}, Loggable: []string{"/invoice", "/euros"}, Preview: preview,
	}, pay))
	if err != nil {
		return nil, err
	}
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{
		Grants: toolgate.Grants{"payables": {"pay"}},
		Rules: []toolgate.Rule{{
			Name: "four-eyes", Tools: []string{"pay"}, Decision: toolgate.RequireApproval,
			Stages: []toolgate.Stage{{Roles: []string{"finance"}, Count: 2}},
		}},
	})
	if err != nil {
		return nil, err
	}
	return toolgate.New(toolgate.Config{Registry: registry, Policy: policy, Store: db, Audit: trail})
}
