package wire

import (
	"errors"
	"hash/maphash"
	"strconv"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
)

// ErrForcedChoice means that a request to DeepSeek both thinks and forces a tool.
var ErrForcedChoice = errors.New(`DeepSeek cannot force a tool while it is thinking: leave ToolChoice out, or set ReasoningEffort to "none"`)

var (
	emptyString    = jsontext.Value(`""`)
	emptyArguments = jsontext.Value(`"{}"`)
	functionType   = jsontext.Value(`"function"`)
)

// A rewriter turns go-openai's encoding of a request into a dialect's. What
// becomes of a message depends on that message and the dialect alone, so a
// history's bytes stay the same as it grows, and the provider's cache hits.
type rewriter struct {
	splicer
	dialect Dialect
	stream  bool

	// Settings that depend on one another are held back until all are known.
	streamOptions, toolChoice, effort, maxTokens, maxCompletionTokens jsontext.Value
}

// rewrite returns the body to send, and whether it asks for a stream.
func rewrite(body []byte, d Dialect) (rewritten []byte, stream bool, err error) {
	r := rewriter{dialect: d}
	r.reset(body)
	r.object(r.member, r.settings)
	if r.err == nil && r.forced() {
		return nil, false, ErrForcedChoice
	}
	rewritten, err = r.finish()
	return rewritten, r.stream, err
}

func (r *rewriter) member(name []byte) {
	switch string(name) {
	case "messages":
		r.key("messages").array(r.message)
	case "stream":
		v := r.take()
		r.stream = v.Kind() == 't'
		r.put("stream", v)
	case "stream_options":
		r.streamOptions = r.take()
	case "tool_choice":
		r.toolChoice = r.take()
	case "reasoning_effort":
		r.effort = r.take()
	case "max_tokens":
		r.maxTokens = r.take()
	case "max_completion_tokens":
		r.maxCompletionTokens = r.take()
	default:
		r.keep(name)
	}
}

func (r *rewriter) settings() {
	if r.stream {
		r.put("stream_options", r.streamOptions)
	}
	if !r.thinking() || string(r.toolChoice) != `"auto"` {
		r.put("tool_choice", r.toolChoice)
	}
	if r.dialect == DeepSeek && !r.thinking() {
		r.put("thinking", []byte(`{"type":"disabled"}`))
	} else {
		r.put("reasoning_effort", r.effort)
	}
	if r.dialect == OpenAI {
		r.put("max_tokens", r.maxTokens)
		r.put("max_completion_tokens", r.maxCompletionTokens)
	} else {
		r.put("max_tokens", lesser(r.maxTokens, r.maxCompletionTokens)) // the newer name would be ignored
	}
}

func (r *rewriter) thinking() bool {
	return r.dialect == DeepSeek && string(r.effort) != `"none"`
}

func (r *rewriter) forced() bool {
	choice := string(or(r.toolChoice, nil))
	return r.thinking() && choice != "" && choice != `"auto"` && choice != `"none"`
}

// lesser returns the smaller of two numbers, of which either may be missing.
func lesser(a, b jsontext.Value) jsontext.Value {
	x, errA := strconv.Atoi(string(a))
	y, errB := strconv.Atoi(string(b))
	if errB == nil && (errA != nil || y < x) {
		return b
	}
	return a
}

func (r *rewriter) message() {
	var role, content, reasoning jsontext.Value
	r.object(func(name []byte) {
		switch string(name) {
		case "role":
			if role = r.take(); r.dialect != OpenAI && string(role) == `"developer"` {
				role = jsontext.Value(`"system"`)
			}
			r.put("role", role)
		case "content":
			content = r.take()
		case "reasoning_content":
			reasoning = r.take()
		case "tool_calls":
			r.key("tool_calls").array(r.call)
		default:
			r.keep(name)
		}
	}, func() {
		r.put("content", or(content, emptyString))
		if r.dialect == DeepSeek && string(role) == `"assistant"` {
			r.put("reasoning_content", or(reasoning, emptyString))
		}
	})
}

func (r *rewriter) call() {
	var kind jsontext.Value
	r.object(func(name []byte) {
		switch string(name) {
		case "index":
			r.take()
		case "type":
			kind = r.take()
		case "function":
			r.key("function")
			r.function()
		default:
			r.keep(name)
		}
	}, func() {
		if len(r.unquote(kind)) == 0 {
			kind = functionType
		}
		r.put("type", kind)
	})
}

func (r *rewriter) function() {
	var tool, arguments jsontext.Value
	r.object(func(name []byte) {
		switch string(name) {
		case "name":
			tool = r.take()
		case "arguments":
			arguments = r.take()
		default:
			r.keep(name)
		}
	}, func() {
		if name := r.unquote(tool); !ValidName(string(name)) {
			tool = quote([]byte(replayName(string(name))))
		}
		if !r.holdsObject(arguments) {
			arguments = emptyArguments
		}
		r.put("name", tool)
		r.put("arguments", arguments)
	})
}

// A history is sent again with each turn. The hashes of long arguments that
// were found good are kept, so that they are not parsed each time.
var (
	goodArguments [1 << 12]atomic.Uint64
	seed          = maphash.MakeSeed()
)

// holdsObject reports whether the text of a JSON string is a JSON object.
func (r *rewriter) holdsObject(arguments jsontext.Value) bool {
	if len(arguments) < 256 {
		return isObject(r.unquote(arguments))
	}
	hash := maphash.Bytes(seed, arguments)
	slot := &goodArguments[hash%uint64(len(goodArguments))]
	good := slot.Load() == hash || isObject(r.unquote(arguments))
	if good {
		slot.Store(hash)
	}
	return good
}
