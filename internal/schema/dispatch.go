package schema

import (
	"cmp"
	"encoding/json"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/toolgate/toolgate/internal/args"
)

// prejudged is a subschema with the values that jsonschema/v5 was found, when
// compiling, to accept. Most arguments are among them, and asking again would
// be most of the cost of a call.
type prejudged struct {
	node        *node
	types       typeSet  // every value of these
	strings     []string // sorted
	least, most int64    // the integers between these
}

var typeSamples = []any{[]any{}, true, json.Number("1"), nil, json.Number("0.5"), map[string]any{}, ""}

func (g *graph) prejudge(n *node) prejudged {
	p := prejudged{node: n, least: 1}
	accepts := func(v any) bool { return n.Validate(v) == nil }
	switch k := g.sources[n.Location]; {
	case onlyAbout(k, "anyOf"): // so one value speaks for its whole type
		for _, sample := range typeSamples {
			if accepts(sample) {
				p.types |= typeOf(sample)
			}
		}
	case onlyAbout(k, "enum"):
		for _, v := range n.Enum {
			if s, ok := v.(string); ok && accepts(s) {
				p.strings = append(p.strings, s)
			}
		}
		slices.Sort(p.strings)
	case onlyAbout(k, "minimum", "maximum"): // so two integers speak for those between
		least, most := asInt64(n.Minimum, math.MinInt64), asInt64(n.Maximum, math.MaxInt64)
		if accepts(least) && accepts(most) {
			p.least, p.most = least, most
		}
	}
	return p
}

// onlyAbout reports whether schema constrains nothing but the type, and what
// the given keywords do.
func onlyAbout(schema any, allowed ...string) bool {
	k, _ := schema.(keywords)
	for name := range k {
		if name != "type" && name != "nullable" && name != "default" && !slices.Contains(allowed, name) {
			return false
		}
	}
	branches, _ := k["anyOf"].([]any)
	return k != nil && !slices.ContainsFunc(branches, func(b any) bool { return !onlyAbout(b, allowed...) })
}

func asInt64(r *big.Rat, otherwise int64) int64 {
	if r != nil && r.IsInt() && r.Num().IsInt64() {
		return r.Num().Int64()
	}
	return otherwise
}

// accepted reports whether v is known to pass. If not, the validator decides.
func (p *prejudged) accepted(v any) bool {
	t := typeOf(v)
	if p.types&t != 0 {
		return true
	}
	if n, ok := v.(json.Number); ok && t == integerType && p.least <= p.most {
		i, err := n.Int64()
		return err == nil && p.least <= i && i <= p.most
	}
	s, ok := v.(string)
	if ok {
		_, ok = slices.BinarySearch(p.strings, s)
	}
	return ok
}

// dispatchItems hands n's elements to the validator, stopping at a failure so
// that no error is built for each of a million.
func (m *machine) dispatchItems(n *node) {
	if n.Items2020 == nil || n.PrefixItems != nil || m.unevaluated {
		return
	}
	items := m.prejudge(n.Items2020)
	n.Items2020 = nil
	extend(n, check(func(ctx jsonschema.ValidationContext, v any) error {
		elements, _ := v.([]any)
		for i, element := range elements {
			if items.accepted(element) {
				continue
			}
			if err := ctx.Validate(items.node, "items", element, strconv.Itoa(i)); err != nil {
				return err
			}
		}
		return nil
	}))
}

// memberRules hands the validator each member of an object with the
// subschemas for its key, whose patterns may be ones that RE2 cannot run.
type memberRules struct {
	names       []string
	properties  []prejudged // for each of names; without a node if it is only mentioned
	patterns    []namePattern
	unevaluated bool
	spent       *time.Duration
	others      prejudged
}

func (m *machine) dispatchMembers(n *node) {
	if n.Properties == nil && n.PatternProperties == nil && n.AdditionalProperties == nil {
		return
	}
	r := &memberRules{names: m.names[n], patterns: m.namePatterns(n), unevaluated: m.unevaluated, spent: &m.spent}
	r.properties = make([]prejudged, len(r.names))
	for i, name := range r.names {
		if sub := n.Properties[name]; sub != nil {
			r.properties[i] = m.prejudge(sub)
		}
	}
	switch additional := n.AdditionalProperties.(type) {
	case *node:
		r.others = m.prejudge(additional)
	case bool:
		r.others = m.prejudge(&node{Always: &additional})
	}
	m.stateful = m.stateful || slices.ContainsFunc(r.patterns, func(p namePattern) bool { return p.linear == nil })
	n.Properties, n.PatternProperties, n.AdditionalProperties = nil, nil, nil
	extend(n, r)
}

func (r *memberRules) Validate(ctx jsonschema.ValidationContext, v any) error {
	members, _ := v.(map[string]any)
	var failures []error
	for name, member := range members {
		var own *prejudged
		subs := matching(r.patterns, name, r.spent)
		if i, ok := slices.BinarySearch(r.names, name); ok && r.properties[i].node != nil {
			own = &r.properties[i]
		} else if subs == nil && r.others.node != nil {
			own = &r.others
		}
		if r.unevaluated && (own != nil || subs != nil) {
			ctx.EvaluatedProp(name)
		}
		judge := func(sub *node) {
			// An empty path would mean the object itself.
			if err := ctx.Validate(sub, "properties", member, cmp.Or(fragment(args.Escape(name)), "?")); err != nil {
				failures = append(failures, err)
			}
		}
		if own != nil && !own.accepted(member) {
			judge(own.node)
		}
		for _, sub := range subs {
			judge(sub)
		}
	}
	return together(ctx, failures...)
}

// together makes one error of several, or nil of none.
func together(ctx jsonschema.ValidationContext, failures ...error) error {
	if len(failures) == 0 {
		return nil
	}
	return failure{}.Group(ctx.Error("", ""), failures...)
}
