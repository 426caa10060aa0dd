// Terminal is a chat that keeps a shopping list, and asks y/n before each change.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/sashabaranov/go-openai"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/examples/internal/model"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/internal/visible"
)

func main() {
	if err := chat(context.Background(), terminal{bufio.NewScanner(os.Stdin), os.Stdout}); err != nil {
		log.Fatal(err)
	}
}

type terminal struct {
	in  *bufio.Scanner
	out io.Writer
}

func (t terminal) ask(question string) (answer string, ok bool) {
	fmt.Fprint(t.out, question)
	ok = t.in.Scan()
	return strings.TrimSpace(t.in.Text()), ok
}

// show prints a model's text, whose escape sequences must not reach the terminal.
func (t terminal) show(text string) { fmt.Fprint(t.out, visible.Text(text)) }

func (t terminal) confirm(_ context.Context, a toolgate.Approval) (toolgate.Vote, error) {
	t.show(fmt.Sprintf("Run %s %s? ", a.Tool, a.Args))
	answer, _ := t.ask("[y]es, [a]lways, [N]o: ")
	switch strings.ToLower(answer) {
	case "y", "yes":
		return toolgate.Vote{Approve: true}, nil
	case "a", "always":
		return toolgate.Vote{Approve: true, ForSession: true}, nil
	}
	return toolgate.Vote{}, nil
}

func newGate(t terminal) (*toolgate.Gate, error) {
	type itemArgs struct {
		Item string `json:"item" minLength:"1"`
	}
	var list []string
	registry, err := toolgate.NewRegistry(toolgate.NewTool(
		toolgate.Tool{Name: "add_item", Description: "Add to the shopping list, and return it.", Risk: toolgate.Write},
		func(_ context.Context, _ toolgate.Call, in itemArgs) ([]string, error) {
			list = append(list, in.Item)
			return list, nil
		}))
	if err != nil {
		return nil, err
	}
	policy, err := toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"owner": {"*"}}})
	if err != nil {
		return nil, err
	}
	return toolgate.New(toolgate.Config{
		Registry: registry, Policy: policy, Confirm: t.confirm,
		Audit: toolgate.SlogAuditor(slog.New(slog.DiscardHandler)),
	})
}

func chat(ctx context.Context, t terminal) error {
	gate, err := newGate(t)
	if err != nil {
		return err
	}
	milk, done := gatetest.Calls(gatetest.Call("add_item", `{"item":"milk"}`)), gatetest.Answer("As you wish.")
	client, stop := model.Client(milk, done, milk, done)
	defer stop()
	if !model.Live() {
		fmt.Fprintln(t.out, "No DEEPSEEK_API_KEY: whatever you say, a script asks for milk, twice.")
	}

	session := toolgate.Session{ID: "terminal", Subject: toolgate.Subject{User: "me", Roles: []string{"owner"}}}
	var history []openai.ChatCompletionMessage
	for prompts := 0; model.Live() || prompts < 2; prompts++ {
		prompt, ok := t.ask("> ")
		if !ok {
			break
		}
		history = append(history, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleUser, Content: prompt})
		transcript, err := gate.Run(ctx, session, toolgate.RunConfig{
			Client:  client,
			Request: openai.ChatCompletionRequest{Model: model.Name, Messages: history, Stream: true},
			OnText:  t.show,
			OnTool: func(e toolgate.Event) {
				if e.Code != "" && e.Code != toolgate.CodePendingApproval {
					fmt.Fprintf(t.out, "(%s: %s)\n", e.Tool, e.Code)
				}
			},
		})
		if history = transcript.Messages; err != nil {
			t.show(err.Error())
		}
		fmt.Fprintln(t.out)
	}
	return t.in.Err()
}
