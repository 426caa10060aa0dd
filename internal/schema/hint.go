package schema

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/toolgate/toolgate/internal/args"
)

const (
	maxProblems  = 4   // in one hint
	maxRuleBytes = 400 // of one problem
)

// rebased marks an error whose causes give paths from its own value.
const rebased = "rebased"

// rules words each keyword. "%" stands for its value in the schema. The
// validator's own messages are not used, as they quote the arguments.
var rules = map[string]string{
	"const":            "must be %",
	"enum":             "must be one of %",
	"format":           "must have the format %",
	"minimum":          "must be at least %",
	"maximum":          "must be at most %",
	"exclusiveMinimum": "must be greater than %",
	"exclusiveMaximum": "must be less than %",
	"multipleOf":       "must be a multiple of %",
	"minLength":        "must have at least % characters",
	"maxLength":        "must have at most % characters",
	"minItems":         "must have at least % items",
	"maxItems":         "must have at most % items",
	"minProperties":    "must have at least % keys",
	"maxProperties":    "must have at most % keys",
	"uniqueItems":      "must not repeat an item",
	"minContains":      `has too few items that match "contains"`,
	"maxContains":      `has too many items that match "contains"`,
	"not":              `must not match the schema under "not"`,
	"anyOf":            `must match one of the forms under "anyOf"`,
	"oneOf":            `must match exactly one of the forms under "oneOf"`,
}

type failure = jsonschema.ValidationError

// problem is one failed keyword.
type problem struct {
	path    string // a pointer, escaped as in a URL
	keyword string
	rule    string
}

// hinter picks from a tree of errors the few that tell a model what to change.
type hinter struct {
	*graph
	known map[*failure][]problem // remembered verdicts share their errors
}

func (g *graph) hint(err *failure) string {
	h := hinter{g, map[*failure][]problem{}}
	var lines []string
	for _, p := range h.problems(err) {
		var path []string
		for rest, _ := url.PathUnescape(p.path); rest != ""; {
			var segment string
			segment, rest = args.Cut(rest)
			path = append(path, segment)
		}
		lines = append(lines, args.Where(path)+": "+args.Clip(p.rule, maxRuleBytes))
	}
	return strings.Join(lines, "; ")
}

// problems returns the first few problems under err, in an order that does not
// depend on the order in which they were found.
func (h hinter) problems(err *failure) []problem {
	cut := strings.LastIndexByte(err.AbsoluteKeywordLocation, '/')
	location, keyword := err.AbsoluteKeywordLocation[:max(cut, 0)], err.AbsoluteKeywordLocation[cut+1:]
	if len(err.Causes) == 0 || err.Message != "" && keyword == "minContains" {
		return []problem{{err.InstanceLocation, keyword, h.rule(err, h.sources[location], keyword)}}
	}
	if found, ok := h.known[err]; ok {
		return found
	}
	var found []problem
	if err.Message == keyword+" failed" && (keyword == "anyOf" || keyword == "oneOf") {
		found = h.branch(err, keyword)
	} else {
		for _, cause := range err.Causes {
			found = append(found, h.problems(cause)...)
			slices.SortFunc(found, func(a, b problem) int {
				return cmp.Or(strings.Compare(a.path, b.path), strings.Compare(a.rule, b.rule))
			})
			found = slices.Compact(found)
			found = found[:min(len(found), maxProblems)]
		}
	}
	for i := 0; err.Message == rebased && i < len(found); i++ {
		found[i].path = err.InstanceLocation + found[i].path
	}
	h.known[err] = found
	return found
}

// branch returns the problems of the one alternative that the model seems to
// have meant: of the right type, and not ruled out by a constant that tags it.
func (h hinter) branch(err *failure, keyword string) []problem {
	var meant [][]problem
	var types []string
	for _, cause := range err.Causes {
		found := h.problems(cause)
		if p := found[0]; p.keyword == "type" && p.path == err.InstanceLocation {
			types = append(types, strings.TrimPrefix(p.rule, typeRule))
		} else {
			meant = append(meant, found)
		}
	}
	if len(meant) == 0 {
		return []problem{{err.InstanceLocation, "type", typeRule + strings.Join(sortedSet(types), " or ")}}
	}
	if len(meant) > 1 {
		meant = slices.DeleteFunc(meant, func(found []problem) bool {
			return slices.ContainsFunc(found, func(p problem) bool {
				return (p.keyword == "const" || p.keyword == "enum") && strings.Count(p.path, "/") <= strings.Count(err.InstanceLocation, "/")+1
			})
		})
	}
	if len(meant) == 1 {
		return meant[0]
	}
	return []problem{{err.InstanceLocation, keyword, rules[keyword]}}
}

const typeRule = "must be of type "

func (h hinter) rule(err *failure, k keywords, keyword string) string {
	switch {
	case err.Message == "not allowed":
		return "is not allowed"
	case keyword == "type":
		types, _, _ := strings.Cut(strings.TrimPrefix(err.Message, "expected "), ",")
		return typeRule + types
	case keyword == "required":
		return "lacks the required " + strings.TrimPrefix(err.Message, "missing properties: ")
	case strings.HasPrefix(err.Message, "property "): // a dependency: the names are the schema's
		return err.Message
	case keyword == "pattern":
		if standIn, _ := k[keyword].(string); h.patterns[standIn] != nil {
			return "must match the pattern " + h.patterns[standIn].source
		}
	}
	before, after, quotes := strings.Cut(rules[keyword], "%")
	if value, ok := k[keyword]; quotes && ok {
		return before + args.Canonical(value) + after
	} else if quotes || before == "" {
		return "breaks the schema's rule " + keyword
	}
	return before
}
