package replay

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
)

// A Definition is a tool as a request describes it.
type Definition struct {
	Name       string          `json:"name"`
	Parameters json.RawMessage `json:"parameters"`
}

// A recording is a conversation as it is saved. These types are looser than
// go-openai's, since logs hold what servers and SDKs really write.
type recording struct {
	ID       text
	Messages []message `json:"messages"`
	Tools    []struct {
		Definition
		Function *Definition `json:"function"`
	} `json:"tools"`
	Functions []Definition    `json:"functions"`
	Role      json.RawMessage `json:"role"` // only a message has one
}

type message struct {
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"`
	Reasoning  text            `json:"reasoning_content"`
	ToolCallID text            `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       text
		Function *function `json:"function"`
	} `json:"tool_calls"`
	FunctionCall *function `json:"function_call"`
}

type function struct {
	Name      string `json:"name"`
	Arguments text   `json:"arguments"`
}

// A text is a JSON string or, if the value is of another type, its JSON.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

func (r *recording) conversation() (Conversation, error) {
	c := Conversation{ID: string(r.ID), Tools: r.Functions}
	if len(r.Messages) == 0 {
		return c, errors.New(`there are no messages: a conversation is an array of messages, or an object with "messages"`)
	}
	for _, t := range r.Tools {
		// One without a name is built into the provider, and no gate sees its calls.
		if d := cmp.Or(t.Function, &t.Definition); d.Name != "" {
			c.Tools = append(c.Tools, *d)
		}
	}
	c.Messages = make([]openai.ChatCompletionMessage, len(r.Messages))
	for i := range r.Messages {
		var err error
		if c.Messages[i], err = r.Messages[i].chat(); err != nil {
			return Conversation{ID: c.ID}, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return c, nil
}

var roles = []string{"system", "developer", "user", "assistant", "tool", "function"}

func (m *message) chat() (chat openai.ChatCompletionMessage, err error) {
	chat.Role = strings.ToLower(strings.TrimSpace(m.Role))
	chat.ReasoningContent, chat.ToolCallID = string(m.Reasoning), string(m.ToolCallID)
	add := func(id text, f function) {
		chat.ToolCalls = append(chat.ToolCalls, openai.ToolCall{
			ID: string(id), Function: openai.FunctionCall{Name: f.Name, Arguments: string(f.Arguments)},
		})
	}
	for _, call := range m.ToolCalls {
		if call.Function == nil {
			return chat, errors.New(`a tool call has no "function", with its "name" and "arguments"`)
		}
		add(call.ID, *call.Function)
	}
	if m.FunctionCall != nil && len(m.ToolCalls) == 0 {
		add("", *m.FunctionCall)
	}
	switch {
	case !slices.Contains(roles, chat.Role):
		return chat, fmt.Errorf("its role is %q: use one of %s", m.Role, strings.Join(roles, ", "))
	case len(chat.ToolCalls) > 0 && chat.Role != openai.ChatMessageRoleAssistant:
		return chat, fmt.Errorf("it has tool calls, but its role is %q", m.Role)
	}
	chat.Content, err = contentOf(m.Content, isResult(&chat))
	return chat, err
}

func isResult(m *openai.ChatCompletionMessage) bool {
	return m.Role == openai.ChatMessageRoleTool || m.Role == openai.ChatMessageRoleFunction
}

// contentOf returns the text of a message. A result may be any JSON.
func contentOf(content json.RawMessage, result bool) (string, error) {
	var parts []struct{ Type, Text string }
	if len(content) == 0 {
		return "", nil
	}
	if content[0] != '[' || json.Unmarshal(content, &parts) != nil {
		var t text
		err := t.UnmarshalJSON(content)
		return string(t), err
	}
	var texts []string
	for _, part := range parts {
		switch {
		case result && part.Type != "text":
			return string(content), nil
		case part.Type == "tool_use" || part.Type == "tool_result":
			return "", fmt.Errorf("it has a %q part: convert the conversation to OpenAI's chat messages", part.Type)
		}
		texts = append(texts, part.Text)
	}
	return strings.Join(texts, "\n"), nil
}
