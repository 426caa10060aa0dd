package main

import (
	"slices"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate/gatetest"
)

const instructions = "You are the support agent of a shop. Use the tools, and answer briefly."

var prompts = []string{
	"What did I pay for order A-1042?",
	"It came a week late. Can I have 15 euros back?",
	"And refund my neighbour's order B-2001 too.",
	"Now the machine has broken. Refund the rest.",
	"Keep checking A-1043 until it arrives.",
}

// script is what the model says when there is no real one.
func script() []openai.ChatCompletionResponse {
	calls := func(tool, arguments string) openai.ChatCompletionResponse {
		return gatetest.Calls(gatetest.Call(tool, arguments))
	}
	return append([]openai.ChatCompletionResponse{
		// A read.
		calls("get_order", `{"order":"A-1042"}`),
		gatetest.Answer("You paid 480.00 EUR for the espresso machine."),
		// A repair.
		calls("refund", `{'order': 'A-1042', 'cents': '1500', 'reason': 'late',}`),
		gatetest.Answer("I have refunded 15.00 EUR."),
		// A denial.
		calls("refund", `{"order":"B-2001","cents":4500,"reason":"unwanted"}`),
		gatetest.Answer("I can only help with your own orders."),
		// An approval.
		calls("refund", `{"order":"A-1042","cents":46500,"reason":"damaged"}`),
		gatetest.Answer("A manager has decided on your refund."),
		// A loop.
	}, slices.Repeat([]openai.ChatCompletionResponse{calls("get_order", `{"order":"A-1043"}`)}, 4)...)
}
