package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/code"
)

// walk follows shapes down into one call's arguments.
type walk struct {
	shapes *shapes
	known  map[step]*shape
	spent  time.Duration // on backtracking patterns
}

// step leads from a shape to a member, or to an element if index is not negative.
type step struct {
	from  *shape
	name  string
	index int
}

func (w *walk) member(sh *shape, name string) *shape { return w.take(step{sh, name, -1}) }

// element counts all indexes past the longest tuple as one.
func (w *walk) element(sh *shape, i int) *shape { return w.take(step{sh, "", min(i, w.shapes.prefix)}) }

func (w *walk) take(s step) *shape {
	sh, container := s.from, objectType
	if s.index >= 0 {
		container = arrayType
	}
	if sh == nil || sh.types&container == 0 {
		return nil
	}
	if sh == anything {
		return anything
	}
	next := w.known[s]
	if sh.own != nil {
		next = w.within(sh.own, s)
	} else if next == nil {
		parts := make([]*shape, len(sh.parts))
		for i, part := range sh.parts {
			parts[i] = w.take(step{part, s.name, s.index})
		}
		if w.known == nil {
			w.known = map[step]*shape{}
		}
		next = cmp.Or(combine(parts, sh.union), anything)
		w.known[s] = next
	}
	if s.index < 0 && !next.declared && sh.others == closed && !sh.has(s.name) {
		return nil
	}
	return next
}

func (w *walk) within(l *layout, s step) *shape {
	n := l.items
	if s.index < 0 {
		n = l.properties[s.name]
		if subs := matching(l.patterns, s.name, &w.spent); subs != nil {
			parts := []*shape{w.shapes.of[n]}
			for _, sub := range subs {
				parts = append(parts, w.shapes.of[sub])
			}
			return both(parts...)
		}
		n = cmp.Or(n, l.additional)
	} else if s.index < len(l.prefix) {
		n = l.prefix[s.index]
	}
	return cmp.Or(w.shapes.of[n], anything)
}

// at follows a pointer's segment, which may be a name, an index or a wildcard.
// It returns nil unless the schema declares that place.
func (w *walk) at(sh *shape, segment string) *shape {
	parts := []*shape{w.member(sh, segment)}
	if sh.has(segment) {
		parts[0] = both(parts[0], w.shapes.of[always]) // a name that is only required is declared too
	} else if sh.resembles(segment) != "" {
		parts[0] = nil
	}
	if i, ok := args.Index(segment); ok {
		parts = append(parts, w.element(sh, i))
	}
	for i := 0; segment == args.Wildcard && i <= w.shapes.prefix; i++ {
		parts = append(parts, w.element(sh, i))
	}
	return either(slices.DeleteFunc(parts, func(p *shape) bool { return p == nil || !p.declared })...)
}

// resembles returns the declared name that encoding/json would take name for.
func (sh *shape) resembles(name string) string {
	for _, declared := range sh.names {
		if strings.EqualFold(declared, name) {
			return declared
		}
	}
	return ""
}

// stray is a key that the object around it has no place for.
type stray struct {
	in   *shape
	path []string // innermost first
}

// strayKey finds the first key in v that a closed object does not declare, or
// that differs from a declared one only by case.
func (w *walk) strayKey(sh *shape, v any) (first *stray) {
	if sh == nil || sh == anything {
		return nil
	}
	switch v := v.(type) {
	case map[string]any:
		if sh.types&objectType == 0 {
			return nil
		}
		var firstName string
		for name, member := range v {
			if first != nil && name > firstName { // the same call always gets the same hint
				continue
			}
			var found *stray
			if !sh.has(name) && (sh.resembles(name) != "" || sh.others == closed && w.member(sh, name) == nil) {
				found = &stray{in: sh}
			} else if nests(member) {
				found = w.strayKey(w.member(sh, name), member)
			}
			if found != nil {
				first, firstName, found.path = found, name, append(found.path, name)
			}
		}
	case []any:
		for i, element := range v {
			if !nests(element) {
				continue
			}
			if first = w.strayKey(w.element(sh, i), element); first != nil {
				first.path = append(first.path, strconv.Itoa(i))
				break
			}
		}
	}
	return first
}

func nests(v any) bool { return typeOf(v)&(objectType|arrayType) != 0 }

func (s *stray) fault() *args.Fault {
	rule := "unknown key; the valid keys are " + strings.Join(s.in.names, ", ")
	if declared := s.in.resembles(s.path[0]); declared != "" {
		rule = "keys are case-sensitive; the valid key is " + declared
	} else if len(s.in.names) == 0 {
		rule = "unknown key; the schema declares none by name"
	}
	slices.Reverse(s.path)
	return args.NewFault(code.SchemaValidationFailed, args.Where(s.path)+": "+rule)
}
