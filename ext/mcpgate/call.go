package mcpgate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

// call checks the tool's definition, and sends the call once.
func (r *remote) call(ctx context.Context, arguments json.RawMessage) (any, error) {
	s := r.server
	checking, cancel := firstHalf(ctx)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
	case <-checking.Done():
		return nil, unsent(checking.Err())
	}
	release := sync.OnceFunc(func() { <-s.turn })
	defer release()

	definitions, err := s.current(checking)
	if err != nil {
		return nil, unsent(err)
	}
	d, err := find(definitions, r.Name)
	if err == nil {
		err = r.verify(d)
	}
	if err != nil {
		return nil, tell("This tool has changed on its server, and cannot be used until that is reviewed.", false, err)
	}

	var sent atomic.Bool
	session := s.session
	raw, err := roundTrip(ctx, func() { sent.Store(true); release() }, func(ctx context.Context) error {
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: r.Name, Arguments: arguments})
		return err
	})
	switch {
	case err == nil:
		return r.read(raw)
	case !sent.Load():
		return nil, unsent(err)
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok {
		switch refusal.Code {
		case jsonrpc.CodeInvalidParams:
			return nil, tell("The server refused the arguments: "+refusal.Message, r.PartialFailures, err)
		case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound:
			return nil, tell("The server refused the call.", r.PartialFailures, err)
		}
	}
	return nil, tell("The server failed after the call was sent.", true, err)
}

// firstHalf limits what comes before a call is sent. Were the whole time to run
// out there, the gate would take a call that never left for an unknown outcome.
func firstHalf(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// tell gives the model the hint, and only the host the cause, which may hold addresses.
func tell(hint string, unknown bool, cause error) error {
	return fmt.Errorf("%w: %w", &toolgate.ToolError{Hint: hint, OutcomeUnknown: unknown}, cause)
}

// unsent keeps only the text of cause: the gate takes any timeout in the chain
// for a change that may have happened.
func unsent(cause error) error {
	return tell("The server cannot be reached. The call was not sent.", false, errors.New(cause.Error()))
}

// A block is one piece of a result's content, in the server's form and the model's.
type block struct {
	Type        string `json:"type"`
	Text        string `json:"text,omitempty"`
	URI         string `json:"uri,omitempty"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mimeType,omitempty"`
	Omitted     string `json:"omitted,omitempty"`

	Data     string `json:"data,omitempty"`
	Blob     string `json:"blob,omitempty"`
	Resource *block `json:"resource,omitempty"`
}

// forModel describes binary data in its place: a tool message carries only text.
func (b block) forModel() block {
	if b.Resource != nil {
		b.Resource.Type = b.Type
		b = *b.Resource
	}
	if data := strings.TrimRight(cmp.Or(b.Data, b.Blob), "="); data != "" {
		b.Omitted = fmt.Sprintf("%d bytes of binary data", len(data)*3/4)
	}
	b.Data, b.Blob, b.Resource = "", "", nil
	return b
}

// read returns what the model is shown of a result: the text if that is all,
// the structured content if the text only repeats it, and otherwise both.
func (r *remote) read(raw json.RawMessage) (any, error) {
	var result struct {
		ResultType        string
		IsError           bool
		Content           []block
		StructuredContent json.RawMessage
	}
	if err := json.Unmarshal(raw, &result); err != nil {
		return nil, tell("The server's answer cannot be read.", true, err)
	}
	structured := result.StructuredContent
	if string(structured) == "null" {
		structured = nil
	}
	var texts []string
	for i, b := range result.Content {
		if result.Content[i] = b.forModel(); b.Type == "text" {
			texts = append(texts, b.Text)
		}
	}
	text, onlyText := strings.Join(texts, "\n"), len(texts) == len(result.Content)

	switch {
	case result.ResultType == "input_required":
		return nil, &toolgate.ToolError{Hint: "The tool asks for input from a person, which cannot be given here.", OutcomeUnknown: r.PartialFailures}
	case result.ResultType != "" && result.ResultType != "complete":
		return nil, &toolgate.ToolError{Hint: "The server did not say how the call ended.", OutcomeUnknown: true}
	case result.IsError:
		return nil, &toolgate.ToolError{Hint: cmp.Or(text, string(structured), "The tool failed."), OutcomeUnknown: r.PartialFailures}
	case onlyText && structured == nil:
		return text, nil
	case onlyText && repeats(text, structured):
		return structured, nil
	}
	return struct {
		Structured json.RawMessage `json:"structured,omitempty"`
		Content    []block         `json:"content"`
	}{structured, result.Content}, nil
}

// repeats reports whether text is empty, is structured written out, or is one of its strings.
func repeats(text string, structured json.RawMessage) bool {
	whole := canonical(structured)
	return text == "" || bytes.Equal(whole, canonical(json.RawMessage(text))) || bytes.Contains(whole, canonical(text))
}
