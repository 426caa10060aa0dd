package gatetest

import (
	"cmp"
	"crypto/rand"
	"slices"

	openai "github.com/sashabaranov/go-openai"
)

// Call returns a call of the tool. The arguments are taken as they are, so
// they can be as broken as a model's. [Calls] supplies the id.
func Call(tool, arguments string) openai.ToolCall {
	return openai.ToolCall{
		Type:     openai.ToolTypeFunction,
		Function: openai.FunctionCall{Name: tool, Arguments: arguments},
	}
}

// Calls returns a reply that proposes the calls. It has a fresh id, as has
// each call that lacked one, and reports a usage of 30 tokens.
func Calls(calls ...openai.ToolCall) openai.ChatCompletionResponse {
	calls = slices.Clone(calls)
	for i := range calls {
		calls[i].ID = cmp.Or(calls[i].ID, "call_"+rand.Text())
	}
	return reply(openai.ChatCompletionMessage{ToolCalls: calls}, openai.FinishReasonToolCalls)
}

// Answer returns a reply of text alone. It has a fresh id, and reports a usage
// of 30 tokens.
func Answer(text string) openai.ChatCompletionResponse {
	return reply(openai.ChatCompletionMessage{Content: text}, openai.FinishReasonStop)
}

// Thinking returns a copy of the reply with the reasoning that led to it.
func Thinking(reasoning string, r openai.ChatCompletionResponse) openai.ChatCompletionResponse {
	r.Choices = slices.Clone(r.Choices)
	for i := range r.Choices {
		r.Choices[i].Message.ReasoningContent = reasoning
	}
	return r
}

func reply(m openai.ChatCompletionMessage, finish openai.FinishReason) openai.ChatCompletionResponse {
	m.Role = openai.ChatMessageRoleAssistant
	return openai.ChatCompletionResponse{
		ID:      "chatcmpl-" + rand.Text(),
		Object:  "chat.completion",
		Model:   "scripted",
		Choices: []openai.ChatCompletionChoice{{Message: m, FinishReason: finish}},
		Usage:   openai.Usage{PromptTokens: 20, CompletionTokens: 10, TotalTokens: 30},
	}
}
