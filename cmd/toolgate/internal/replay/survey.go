package replay

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/catalog"
)

// A Survey holds the names of the tools in some conversations, each with the
// names of its arguments. It stands in for a catalogue that is missing.
type Survey map[string]map[string]struct{}

// maxArguments bounds the names that a Survey keeps for a tool.
const maxArguments = 1000

// Add notes the tools that c defines or, if it defines none, calls.
func (s Survey) Add(c Conversation) {
	// What is not an object has no names to give, and is for the Gate to refuse.
	for _, d := range c.Tools {
		var schema struct{ Properties map[string]json.RawMessage }
		_ = json.Unmarshal(d.Parameters, &schema)
		s.note(d.Name, schema.Properties)
	}
	for i := 0; i < len(c.Messages) && len(c.Tools) == 0; i++ {
		for _, call := range c.Messages[i].ToolCalls {
			var arguments map[string]json.RawMessage
			_ = json.Unmarshal([]byte(call.Function.Arguments), &arguments)
			s.note(call.Function.Name, arguments)
		}
	}
}

func (s Survey) note(tool string, arguments map[string]json.RawMessage) {
	if s[tool] == nil && len(s) < maxTools {
		s[tool] = map[string]struct{}{}
	}
	for name := range arguments {
		if known := s[tool]; known != nil && len(known) < maxArguments {
			known[name] = struct{}{}
		}
	}
}

// Tools returns the tools, with schemas that name their arguments and take any value.
func (s Survey) Tools() []catalog.Tool {
	tools, _ := assume(s.definitions(), nil)
	return tools
}

func (s Survey) definitions() (defined []Definition) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		properties, _ := json.Marshal(s[name]) // names and {} always encode
		defined = append(defined, Definition{name, json.RawMessage(`{"type":"object","additionalProperties":true,"properties":` + string(properties) + `}`)})
	}
	return defined
}
