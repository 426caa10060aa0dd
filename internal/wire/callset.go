package wire

import (
	"cmp"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"
)

const noIndex = -1

// A callSet sorts the fragments of a stream into calls. Neither index nor id
// can be relied on: each may be missing, or the same for every call.
type callSet struct {
	list    []*call
	last    *call
	byIndex map[int]*call // the latest call with each index
	byID    map[string]*call
}

type call struct {
	index      int
	id         string
	name, args strings.Builder
	nesting    nesting
	namedAgain bool // its name came once more after its arguments had closed
}

// add takes a fragment and returns how many of its bytes were kept.
func (s *callSet) add(part openai.ToolCall) (size int) {
	f := part.Function
	if part.ID == "" && f.Name == "" && f.Arguments == "" {
		return 0
	}
	index := noIndex
	if part.Index != nil {
		index = max(*part.Index, noIndex)
	}

	c := s.find(index, part)
	if c != nil && f.Name == c.name.String() && c.nesting.closed() {
		c.namedAgain = true
	}
	switch {
	case c == nil || c.endedBy(part):
		c = s.open(index)
	case c.namedAgain && index <= 0 && startsObject(f.Arguments) && !c.placeholder():
		// The same tool again, from a server whose indexes and ids say nothing.
		f.Name = c.name.String()
		c = s.open(index)
	}

	s.last = c
	if c.id == "" && part.ID != "" {
		c.id, s.byID[part.ID] = part.ID, c
		size += len(part.ID)
	}
	if f.Name != c.name.String() {
		c.name.WriteString(f.Name)
		size += len(f.Name)
	}
	c.args.WriteString(f.Arguments)
	c.nesting.scan(f.Arguments)
	c.namedAgain = c.namedAgain && c.nesting.closed()
	return size + len(f.Arguments)
}

// find returns the call that a fragment would continue, if there is one.
func (s *callSet) find(index int, part openai.ToolCall) *call {
	c := s.last
	if index != noIndex {
		c = s.byIndex[index]
	}
	if known := s.byID[part.ID]; known != nil && c != nil && c.id != part.ID && known.index == index && !known.nesting.closed() {
		return known // calls that share an index and take turns
	}
	if c == nil && s.last != nil && s.last.index == noIndex && part.ID == "" && part.Function.Name == "" {
		return s.last // only its first fragment lacked an index
	}
	return c
}

func (s *callSet) open(index int) *call {
	if s.list == nil {
		s.byIndex, s.byID = map[int]*call{}, map[string]*call{}
	}
	c := &call{index: index}
	s.list = append(s.list, c)
	s.byIndex[index] = c
	return c
}

// endedBy reports whether the fragment's id or name is that of another call.
func (c *call) endedBy(part openai.ToolCall) bool {
	f := part.Function
	switch {
	case part.ID != "" && c.id != "" && part.ID != c.id:
		return true
	case f.Name == "" || c.name.Len() == 0 || f.Name == c.name.String():
		return false
	case c.nesting.closed():
		return part.ID == c.id || !c.placeholder() || startsObject(f.Arguments)
	}
	// More of a split name, unless it comes like a whole call after a broken one.
	return part.ID == c.id && c.args.Len() > 0 && startsObject(f.Arguments)
}

// placeholder reports whether the real arguments may be yet to come. Servers
// without ids send each call whole, so their {} is meant.
func (c *call) placeholder() bool {
	return c.id != "" && c.args.String() == "{}"
}

// whole returns the calls by index if each has its own, and else as they came.
func (s *callSet) whole() []openai.ToolCall {
	list := s.list
	if len(s.byIndex) == len(list) && s.byIndex[noIndex] == nil {
		list = slices.SortedFunc(slices.Values(list), func(a, b *call) int { return cmp.Compare(a.index, b.index) })
	}
	var calls []openai.ToolCall
	for _, c := range list {
		args := c.args.String()
		if rest, ok := strings.CutPrefix(args, "{}"); ok && startsObject(rest) {
			args = rest
		}
		calls = append(calls, openai.ToolCall{ID: c.id, Function: openai.FunctionCall{Name: c.name.String(), Arguments: args}})
	}
	return calls
}

// nesting follows the braces of JSON text as it arrives, to tell where an
// object ends without reading any byte twice.
type nesting struct {
	depth                    int
	opened, quoted, escaping bool
	spoiled                  bool // there is text outside the braces
}

func (n *nesting) scan(text string) {
	for i := range len(text) {
		switch b := text[i]; {
		case n.depth == 0 && b != '{':
			n.spoiled = n.spoiled || b > ' '
		case n.escaping:
			n.escaping = false
		case b == '"':
			n.quoted = !n.quoted
		case n.quoted:
			n.escaping = b == '\\'
		case b == '{':
			n.depth++
			n.opened = true
		case b == '}':
			n.depth--
		}
	}
}

func (n *nesting) closed() bool { return n.opened && n.depth == 0 && !n.spoiled }
