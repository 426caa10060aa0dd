package gatetest

import (
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
)

func TestACaseCanFail(t *testing.T) {
	registry, err := toolgate.NewRegistry(Returning(toolgate.Tool{Name: "pay", Risk: toolgate.Write}, "paid"))
	require.NoError(t, err)
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"clerk": {"pay"}}})
	require.NoError(t, err)
	pay := Call("pay", "{}")
	run := func(tc Case) error {
		return tc.run(NewChat(t, toolgate.Config{Registry: registry, Policy: policy}, toolgate.Subject{Roles: []string{"clerk"}}))
	}

	assert.NoError(t, run(Case{Call: pay, Want: toolgate.CodePendingApproval, Rule: "default"}))
	assert.ErrorContains(t, run(Case{Call: pay, Want: toolgate.CodeOK}), `got pending_approval by rule "default", want ok`)
	assert.ErrorContains(t, run(Case{Call: pay, Want: toolgate.CodePendingApproval, Rule: "large"}), `by rule "large"`)
	assert.ErrorContains(t, run(Case{Before: []openai.ToolCall{Call("typo", "{}")}, Call: pay, Want: toolgate.CodePendingApproval}),
		"typo, before the call: got unknown_tool, want ok")
}
