package mcpgate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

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

	var shown any
	switch {
	case onlyText && structured == nil:
		shown = text
	case onlyText && repeats(text, structured):
		shown = structured
	default:
		shown = struct {
			Structured json.RawMessage `json:"structured,omitempty"`
			Content    []block         `json:"content"`
		}{structured, result.Content}
	}

	switch {
	case result.ResultType == "input_required":
		return nil, r.failed("The tool asks for input from a person, which cannot be given here.", nil, errors.New("it asks for input"))
	case result.ResultType != "" && result.ResultType != "complete":
		return nil, tell("The server did not say how the call ended.", true, fmt.Errorf("its resultType is %.64q", result.ResultType))
	case result.IsError:
		message := cmp.Or(text, string(structured), "The tool failed.")
		return nil, r.failed(message, shown, fmt.Errorf("%.1024q", message))
	}
	return shown, nil
}

// repeats reports whether text is empty, is structured written out, or is one of its strings.
func repeats(text string, structured json.RawMessage) bool {
	whole := canonical(structured)
	return text == "" || bytes.Equal(whole, canonical(json.RawMessage(text))) || bytes.Contains(whole, canonical(text))
}
