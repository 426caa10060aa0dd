package gatetest

import (
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
)

func clerkChat(t *testing.T, rules ...toolgate.Rule) *Chat {
	registry, err := toolgate.NewRegistry(
		Returning(toolgate.Tool{Name: "pay", Risk: toolgate.Write}, "paid"),
		Returning(toolgate.Tool{Name: "mail", Risk: toolgate.Write}, "sent"))
	require.NoError(t, err)
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"clerk": {"*"}}, Rules: rules})
	require.NoError(t, err)
	return NewChat(t, toolgate.Config{Registry: registry, Policy: policy}, toolgate.Subject{Tenant: "shop", Roles: []string{"clerk"}})
}

func TestACaseCanFail(t *testing.T) {
	pay := Call("pay", "{}")
	run := func(tc Case) error { return tc.run(clerkChat(t)) }

	assert.NoError(t, run(Case{Call: pay, Want: toolgate.CodePendingApproval, Rule: "default"}))
	assert.ErrorContains(t, run(Case{Call: pay, Want: toolgate.CodeOK}), `got pending_approval by rule "default", want ok`)
	assert.ErrorContains(t, run(Case{Call: pay, Want: toolgate.CodePendingApproval, Rule: "large"}), `by rule "large"`)
	assert.ErrorContains(t, run(Case{Before: []openai.ToolCall{Call("typo", "{}")}, Call: pay, Want: toolgate.CodePendingApproval}),
		"typo, before the call: got unknown_tool, want ok")
}

func TestApproveCoversEveryDeferredCall(t *testing.T) {
	chat := clerkChat(t)
	for _, tool := range []string{"pay", "mail"} {
		require.NoError(t, chat.Say(tool))
		_, err := chat.Propose(Call(tool, "{}"))
		require.ErrorIs(t, err, toolgate.ErrPaused)
		_, err = chat.Keep(chat.Gate.Defer(t.Context(), chat.Session))
		require.NoError(t, err)
	}
	turn, err := chat.Approve()
	require.NoError(t, err)
	assert.Equal(t, []toolgate.Code{toolgate.CodeOK, toolgate.CodeOK}, Codes(turn))
}

func TestAChatGoesOnFromTheTestsOwnVote(t *testing.T) {
	for want, decide := range map[toolgate.Code]func(*Chat) (toolgate.Turn, error){
		toolgate.CodeOK:       (*Chat).Approve,
		toolgate.CodeRejected: func(c *Chat) (toolgate.Turn, error) { return c.Reject("No.") },
	} {
		t.Run(string(want), func(t *testing.T) {
			chat := clerkChat(t, toolgate.Rule{
				Name: "two", Decision: toolgate.RequireApproval,
				Stages: []toolgate.Stage{{Roles: []string{"lead"}}, {Roles: []string{"finance"}}},
			})
			require.NoError(t, chat.Say("Pay."))
			turn, err := chat.Propose(Call("pay", "{}"))
			require.ErrorIs(t, err, toolgate.ErrPaused)
			lead, a := toolgate.Approver{ID: "lead-1", Tenant: "shop", Roles: []string{"lead"}}, turn.Pending[0]
			_, err = chat.Admin.Decide(t.Context(), a.ID, toolgate.Vote{Approver: lead, Approve: true, Digest: a.Digest})
			require.NoError(t, err)

			turn, err = decide(chat)
			require.NoError(t, err)
			assert.Equal(t, []toolgate.Code{want}, Codes(turn))
		})
	}
}
