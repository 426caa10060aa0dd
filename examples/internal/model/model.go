// Package model gives the examples someone to talk to over HTTP: DeepSeek if
// DEEPSEEK_API_KEY is set, and otherwise a script on a loopback port.
package model

import (
	"os"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

// Name is the model to ask for.
const Name = "deepseek-flash"

// Live reports whether Client talks to DeepSeek.
func Live() bool { return os.Getenv("DEEPSEEK_API_KEY") != "" }

// Client returns a client, and a function to call when done with it.
func Client(script ...openai.ChatCompletionResponse) (client *openai.Client, stop func()) {
	if Live() {
		config := openai.DefaultConfig(os.Getenv("DEEPSEEK_API_KEY"))
		config.BaseURL = "https://api.deepseek.com"
		return toolgate.NewClient(config, toolgate.DeepSeek), func() {}
	}
	provider := gatetest.NewProvider(gatetest.DeepSeek, script...)
	return toolgate.NewClient(provider.Config(), toolgate.DeepSeek), provider.Close
}
