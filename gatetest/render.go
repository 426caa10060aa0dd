package gatetest

import (
	"encoding/json"
	"slices"

	openai "github.com/sashabaranov/go-openai"
)

// An object is JSON to be sent. go-openai's types could not say null, an empty
// member or a quirk.
type object = map[string]any

func (e exchange) plain() object {
	choices := []object{}
	for _, c := range e.Reply.Choices {
		m := c.Message
		out := object{"role": "assistant", "content": m.Content}
		if m.Refusal != "" {
			out["refusal"] = m.Refusal
		}
		if key, ok := e.reasoningKey(m); ok {
			out[key] = m.ReasoningContent
		}
		var calls []object
		for _, call := range m.ToolCalls {
			function := object{"name": call.Function.Name, "arguments": e.wholeArguments(call)}
			calls = append(calls, object{"id": e.id(call), "type": "function", "function": function})
		}
		if calls != nil {
			out["tool_calls"] = calls
			if m.Content == "" {
				out["content"] = nil
			}
		}
		choices = append(choices, object{"index": c.Index, "message": out, "finish_reason": e.finish(c)})
	}
	return e.withUsage(e.envelope("chat.completion", choices...))
}

// stream returns the chunks before the finish reasons, and those from there on.
func (e exchange) stream() (chunks, ending []object) {
	const kind = "chat.completion.chunk"
	for _, c := range e.Reply.Choices {
		for _, delta := range e.deltas(c.Message) {
			chunks = append(chunks, e.envelope(kind, object{"index": c.Index, "delta": delta, "finish_reason": nil}))
		}
		last := object{}
		if e.req.thinking() {
			last = object{"content": "", "reasoning_content": nil}
		}
		ending = append(ending, e.envelope(kind, object{"index": c.Index, "delta": last, "finish_reason": e.finish(c)}))
	}
	switch {
	case e.req.dialect == DeepSeek && len(ending) > 0:
		e.withUsage(ending[len(ending)-1])
	case e.req.StreamOptions != nil && e.req.StreamOptions.IncludeUsage:
		ending = append(ending, e.withUsage(e.envelope(kind)))
	}
	return chunks, ending
}

func (e exchange) deltas(m openai.ChatCompletionMessage) []object {
	deltas := []object{{"role": "assistant", "content": nil}}
	if key, ok := e.reasoningKey(m); ok {
		deltas[0][key] = ""
		for _, text := range pieces(m.ReasoningContent) {
			deltas = append(deltas, object{"content": nil, key: text})
		}
	}
	for _, text := range pieces(m.Content) {
		deltas = append(deltas, object{"content": text})
	}
	for _, text := range pieces(m.Refusal) {
		deltas = append(deltas, object{"refusal": text})
	}
	for i, call := range m.ToolCalls {
		for n, function := range e.functionFragments(call) {
			deltas = append(deltas, object{"tool_calls": []object{e.fragment(i, n, call, function)}})
		}
	}
	return deltas
}

// fragment wraps the nth piece of the ith call.
func (e exchange) fragment(i, n int, call openai.ToolCall, function object) object {
	f := object{"index": i, "function": function}
	switch {
	case e.Quirks.has(NoIndex):
		delete(f, "index")
	case e.Quirks.has(ZeroIndex):
		f["index"] = 0
	case e.Quirks.has(NegativeIndex):
		f["index"] = -1
	}
	if n == 0 {
		f["id"], f["type"] = e.id(call), "function"
	} else if e.Quirks.has(EmptyLaterIDs) {
		f["id"] = ""
	}
	return f
}

func (e exchange) functionFragments(call openai.ToolCall) []object {
	name := []rune(call.Function.Name)
	head := []object{{"name": string(name), "arguments": ""}}
	if e.Quirks.has(SplitName) {
		head = []object{{"name": string(name[:len(name)/2])}, {"name": string(name[len(name)/2:]), "arguments": ""}}
	}
	var rest []object
	if e.Quirks.has(EmptyObjectFirst) {
		rest = append(rest, object{"arguments": "{}"})
	}
	if e.Quirks.has(ObjectArguments) {
		rest = append(rest, object{"arguments": e.wholeArguments(call)})
	} else {
		for _, text := range pieces(call.Function.Arguments) {
			rest = append(rest, object{"arguments": text})
		}
	}
	if e.Quirks.has(RepeatedName) {
		for _, f := range rest {
			f["name"] = string(name)
		}
	}
	return append(head, rest...)
}

// pieces cuts text into pieces of four characters, or a long one into about 100.
func pieces(text string) []string {
	var out []string
	runes := []rune(text)
	for piece := range slices.Chunk(runes, max(4, len(runes)/100)) {
		out = append(out, string(piece))
	}
	return out
}

func (e exchange) envelope(kind string, choices ...object) object {
	return object{
		"id": e.Reply.ID, "object": kind, "created": e.Reply.Created, "model": e.Reply.Model,
		"choices": append([]object{}, choices...),
	}
}

func (e exchange) withUsage(o object) object {
	if !e.Quirks.has(NoUsage) {
		o["usage"] = e.Reply.Usage
	}
	return o
}

// reasoningKey returns the name under which reasoning is sent, if it is sent.
func (e exchange) reasoningKey(m openai.ChatCompletionMessage) (string, bool) {
	sent := e.req.thinking() || e.req.dialect == Compatible && m.ReasoningContent != ""
	if e.Quirks.has(ReasoningField) {
		return "reasoning", sent
	}
	return "reasoning_content", sent
}

func (e exchange) id(call openai.ToolCall) string {
	switch {
	case e.Quirks.has(EmptyIDs):
		return ""
	case e.Quirks.has(SameIDs):
		return "call_0"
	}
	return call.ID
}

func (e exchange) wholeArguments(call openai.ToolCall) any {
	if raw := json.RawMessage(call.Function.Arguments); e.Quirks.has(ObjectArguments) && json.Valid(raw) {
		return raw
	}
	return call.Function.Arguments
}

func (e exchange) finish(c openai.ChatCompletionChoice) any {
	switch {
	case c.FinishReason == "":
		return nil
	case c.FinishReason == openai.FinishReasonToolCalls && e.Quirks.has(StopWithCalls):
		return "stop"
	}
	return string(c.FinishReason)
}
