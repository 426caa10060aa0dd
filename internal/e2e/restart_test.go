//go:build linux

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/sashabaranov/go-openai"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

// once lends a new process, and kills it afterwards.
func (w world) once(t *testing.T, use func(actor)) {
	p := w.start(t)
	use(p.actor())
	p.kill()
}

// pauseRun starts a Run that reads, and then waits to pay.
func (a actor) pauseRun(id string) {
	a.expect(command{Do: "run", Session: id, Prompt: "Pay supplier-1.", Replies: []openai.ChatCompletionResponse{
		gatetest.Thinking("First the mail.", gatetest.Calls(call("mail", payment{}))),
		gatetest.Thinking("Now the payment.", gatetest.Calls(call("pay", payment{Ref: id, Amount: 500}))),
	}}, paused, toolgate.CodeOK, toolgate.CodePendingApproval)
}

// continueRun requires that Run to end, and the model to get all that it would have got without a pause.
func (a actor) continueRun(id string) {
	t := a.t
	o := a.expect(command{Do: "run", Session: id, Replies: []openai.ChatCompletionResponse{gatetest.Answer("Paid.")}}, "", toolgate.CodeOK)
	require.Len(t, o.Messages, 6)
	assert.NoError(t, toolgate.CheckHistory(o.Messages))
	assert.Equal(t, "Paid.", o.Messages[5].Content)

	var sent struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Messages  []openai.ChatCompletionMessage
		Tools     []json.RawMessage
	}
	require.NoError(t, json.Unmarshal(o.Request, &sent))
	assert.Equal(t, "the-model", sent.Model)
	assert.Equal(t, 777, sent.MaxTokens)
	assert.NotEmpty(t, sent.Tools)
	require.Len(t, sent.Messages, 5)
	assert.Equal(t, "Pay supplier-1.", sent.Messages[0].Content)
	assert.Equal(t, "First the mail.", sent.Messages[1].ReasoningContent)
	assert.Contains(t, sent.Messages[2].Content, "mallory")
	assert.Equal(t, "Now the payment.", sent.Messages[3].ReasoningContent)
	assert.Contains(t, sent.Messages[4].Content, "paid")
}

func TestAPausedRunContinuesInAnotherProcess(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, w world) {
		w.once(t, func(a actor) { a.pauseRun("run") })
		w.once(t, func(a actor) {
			a.expect(command{Do: "run", Session: "run"}, paused, toolgate.CodePendingApproval)
			a.must("approve", "run")
		})
		assert.Empty(t, w.paid(t))
		w.once(t, func(a actor) { a.continueRun("run") })
		w.once(t, func(a actor) { a.expect(command{Do: "run", Session: "run"}, "no Run to continue") })
		assert.Equal(t, []string{"run"}, w.paid(t))
		assert.Empty(t, w.open(t).check(t))
	})
}

// payMallory is a small payment to someone whom only the mail names.
func payMallory(id string) command {
	return command{Do: "execute", Session: id, Call: call("pay", payment{Ref: id + " to mallory", To: "mallory", Amount: 10})}
}

func TestUntrustedResultsSurviveARestart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, w world) {
		w.once(t, func(a actor) {
			a.must("begin", "clean")
			a.must("begin", "exposed")
			a.expect(propose("exposed", "mail", 0), "", toolgate.CodeOK)
		})
		w.once(t, func(a actor) {
			a.expect(payMallory("clean"), "", toolgate.CodeOK)
			a.expect(propose("exposed", "pay", 10), "", toolgate.CodeOK) // the user named supplier-1
			asked := a.expect(payMallory("exposed"), paused, toolgate.CodePendingApproval).Pending[0]
			assert.Equal(t, "mail", asked.UntrustedFrom)
			assert.Equal(t, []string{"mallory"}, asked.Unsourced)
		})
		assert.Equal(t, []string{"clean to mallory", "exposed"}, w.paid(t))
	})
}

func TestAHaltSurvivesARestart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, w world) {
		w.once(t, func(a actor) { a.must("halt", "") })
		w.once(t, func(a actor) {
			a.must("begin", "s")
			a.expect(propose("s", "pay", 10), halted, toolgate.CodeHalted)
			a.must("lift", "")
		})
		assert.Empty(t, w.paid(t))
		w.once(t, func(a actor) { a.expect(propose("s", "pay", 10), "", toolgate.CodeOK) })
	})
}
