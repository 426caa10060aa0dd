package gatetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"unicode/utf8"

	openai "github.com/sashabaranov/go-openai"
)

// A request is a raw body as the rules read it. go-openai's types will not do:
// they cannot tell an empty member from a missing one.
type request struct {
	dialect Dialect

	Messages []message `json:"messages"`
	Tools    []struct {
		Function struct {
			Name string `json:"name"`
		} `json:"function"`
	} `json:"tools"`
	ToolChoice    any                   `json:"tool_choice"`
	Stream        bool                  `json:"stream"`
	StreamOptions *openai.StreamOptions `json:"stream_options"`
	Effort        string                `json:"reasoning_effort"`
	Thinking      *struct {
		Type string `json:"type"`
	} `json:"thinking"`
}

type message struct {
	Role       string     `json:"role"`
	Content    any        `json:"content"`
	Reasoning  *string    `json:"reasoning_content"`
	ToolCalls  []toolCall `json:"tool_calls"`
	ToolCallID string     `json:"tool_call_id"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments any    `json:"arguments"`
	} `json:"function"`
}

type refusal struct {
	status    int
	reason    string
	plainText bool
}

func refuse(format string, args ...any) *refusal {
	return &refusal{status: http.StatusBadRequest, reason: fmt.Sprintf(format, args...)}
}

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

func check(body []byte, d Dialect, sent thoughts) (*request, *refusal) {
	r := &request{dialect: d}
	if err := json.Unmarshal(body, r); err != nil {
		return nil, refuse("the body is not a chat completion request: %v", err)
	}
	for _, rule := range []func() *refusal{r.checkSettings, r.checkTools} {
		if refused := rule(); refused != nil {
			return nil, refused
		}
	}
	for i, m := range r.Messages {
		if refused := r.checkMessage(m, sent); refused != nil {
			refused.reason = fmt.Sprintf("messages[%d]: %s", i, refused.reason)
			return nil, refused
		}
	}
	return r, r.checkPairing()
}

func (r *request) thinking() bool {
	return r.dialect == DeepSeek && r.Effort != "none" && (r.Thinking == nil || r.Thinking.Type == "enabled")
}

func (r *request) checkSettings() *refusal {
	switch {
	case len(r.Messages) == 0:
		return refuse("messages must not be empty")
	case r.StreamOptions != nil && !r.Stream:
		return refuse("stream_options needs stream: true")
	case r.dialect == DeepSeek && r.Thinking != nil && r.Thinking.Type != "enabled" && r.Thinking.Type != "disabled":
		return refuse("thinking.type must be enabled or disabled")
	case r.thinking() && r.ToolChoice != nil && r.ToolChoice != "auto" && r.ToolChoice != "none":
		return refuse("tool_choice must be auto or none in thinking mode")
	}
	return nil
}

func (r *request) checkTools() *refusal {
	if r.dialect == OpenAI && len(r.Tools) > 128 {
		return refuse("tools has %d entries; at most 128 are allowed", len(r.Tools))
	}
	named := map[string]bool{}
	for i, t := range r.Tools {
		switch name := t.Function.Name; {
		case !toolName.MatchString(name):
			return refuse("tools[%d]: the name %q does not match %s", i, name, toolName)
		case named[name]:
			return refuse("tools[%d]: the name %q is not unique", i, name)
		default:
			named[name] = true
		}
	}
	return nil
}

func (r *request) checkMessage(m message, sent thoughts) *refusal {
	known := slices.Contains([]string{"system", "user", "assistant", "tool"}, m.Role) || m.Role == "developer" && r.dialect != DeepSeek
	needsReasoning := m.Role == "assistant" && r.thinking() && len(r.Tools) > 0
	switch {
	case !known:
		return refuse("unknown role %q", m.Role)
	case m.ToolCalls != nil && len(m.ToolCalls) == 0:
		return refuse("tool_calls must not be an empty array")
	case m.ToolCalls != nil && m.Role != "assistant":
		return refuse("only an assistant message may have tool_calls")
	case m.Content == nil && m.ToolCalls == nil && r.dialect == DeepSeek:
		return &refusal{status: http.StatusUnprocessableEntity, reason: "content is missing", plainText: true}
	case m.Content == nil && m.ToolCalls == nil:
		return refuse("content is missing")
	case m.Reasoning != nil && r.dialect == Compatible:
		return &refusal{status: http.StatusUnprocessableEntity, reason: "reasoning_content is not permitted"}
	case needsReasoning && m.Reasoning == nil:
		return refuse("reasoning_content must be passed back in thinking mode")
	case needsReasoning && sent.contradict(m):
		return refuse("reasoning_content must be passed back verbatim")
	}
	return checkCalls(m.ToolCalls)
}

func checkCalls(calls []toolCall) *refusal {
	used := map[string]bool{}
	for i, c := range calls {
		arguments, isString := c.Function.Arguments.(string)
		switch {
		case c.ID == "" || utf8.RuneCountInString(c.ID) > 40:
			return refuse("tool_calls[%d]: the id must have 1 to 40 characters", i)
		case used[c.ID]:
			return refuse("tool_calls[%d]: the id %q is not unique", i, c.ID)
		case c.Type != "function":
			return refuse(`tool_calls[%d]: the type must be "function"`, i)
		case !toolName.MatchString(c.Function.Name):
			return refuse("tool_calls[%d]: the name %q does not match %s", i, c.Function.Name, toolName)
		case !isString:
			return refuse("tool_calls[%d]: arguments must be a string", i)
		case !json.Valid([]byte(arguments)):
			return refuse("tool_calls[%d]: arguments must parse as JSON", i)
		}
		used[c.ID] = true
	}
	return nil
}

// checkPairing wants N calls followed at once by their N results.
func (r *request) checkPairing() *refusal {
	open := map[string]bool{}
	for i, m := range r.Messages {
		switch {
		case m.Role == "tool" && !open[m.ToolCallID]:
			return refuse("messages[%d]: a tool message must answer an open call, and %q is none", i, m.ToolCallID)
		case m.Role == "tool":
			delete(open, m.ToolCallID)
		case len(open) > 0:
			return refuse("messages[%d]: each call must first be answered by a tool message", i)
		}
		for _, c := range m.ToolCalls {
			open[c.ID] = true
		}
	}
	if len(open) > 0 {
		return refuse("each call of the last assistant message must be answered by a tool message")
	}
	return nil
}

// thoughts holds the reasoning of the replies sent, by the id of their first
// call. A script may use an id twice, so there can be several.
type thoughts map[string][]string

func (t thoughts) note(r openai.ChatCompletionResponse) {
	for _, c := range r.Choices {
		if m := c.Message; len(m.ToolCalls) > 0 {
			t[m.ToolCalls[0].ID] = append(t[m.ToolCalls[0].ID], m.ReasoningContent)
		}
	}
}

func (t thoughts) contradict(m message) bool {
	if len(m.ToolCalls) == 0 {
		return false
	}
	sent := t[m.ToolCalls[0].ID]
	return sent != nil && !slices.Contains(sent, *m.Reasoning)
}
