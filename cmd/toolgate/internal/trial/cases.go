package trial

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

// format is the newest version of a file of cases.
const format = 1

// A Case is a call, and what the policy should say of it.
type Case struct {
	Call `json:"-"`
	File string `json:"file"`
	Line int    `json:"line"`
	Name string `json:"name"`

	Want      string `json:"want"`
	WantRule  string `json:"want_rule,omitempty"`
	WantVotes int    `json:"want_votes,omitempty"`
}

var wants = []string{toolgate.Allow.String(), toolgate.RequireApproval.String(), toolgate.Deny.String(), Invalid}

// ReadCases reads a file of cases. Its error lists every fault.
func (p *Policy) ReadCases(path string) (cases []Case, err error) {
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := yamlfile.Parse(path, text)
	if !file.Version(format) {
		return nil, file.Err()
	}
	top := file.Root().Fields([]string{"cases"}, "version", "subject")
	if top["cases"].IsEmptyList() {
		top["cases"].Fault("there are no cases", "add one")
	}
	usual, tools, rules := p.subject(top["subject"], toolgate.Subject{}), p.Tools(), []string{"default", "not-granted", "human-only"}
	for _, rule := range p.Config.Rules {
		rules = append(rules, rule.Name)
	}
	slices.Sort(rules)
	for _, n := range top["cases"].List() {
		f := n.Fields([]string{"tool", "want"}, "name", "args", "subject", "attrs", "untrusted", "trusted_text", "rule", "votes")
		c := Case{File: path, Line: n.Line(), WantRule: oneOf(f["rule"], "rule", rules), WantVotes: f["votes"].Int(1), Call: Call{
			Tool: oneOf(f["tool"], "tool", tools), Arguments: arguments(f["args"]), Subject: p.subject(f["subject"], usual),
			Attrs: attributes(f["attrs"]), Untrusted: f["untrusted"].Bool(), TrustedText: f["trusted_text"].Text(),
		}}
		c.Name = cmp.Or(f["name"].Text(), c.Tool)
		if i := f["want"].Choice("decision", wants...); i >= 0 {
			c.Want = wants[i]
		}
		if !c.Untrusted {
			f["trusted_text"].Fault(`"trusted_text" has no use in a session without untrusted text`, `add "untrusted: true"`)
		}
		if c.Subject.Roles == nil && len(file.Problems()) == 0 { // or every case that wants a denial would pass
			n.Fault("the case has no roles", `give "subject" its "roles", here or at the top; write [] for none`)
		}
		cases = append(cases, c)
	}
	return cases, file.Err()
}

func oneOf(n yamlfile.Node, kind string, sorted []string) string {
	word := n.Text()
	if _, known := slices.BinarySearch(sorted, word); word != "" && !known {
		n.Unknown(kind, sorted)
	}
	return word
}

// subject returns s with what n says instead.
func (p *Policy) subject(n yamlfile.Node, s toolgate.Subject) toolgate.Subject {
	f := n.Fields(nil, "roles", "agent", "user", "tenant", "attrs")
	s.Agent, s.User, s.Tenant = cmp.Or(f["agent"].Text(), s.Agent), cmp.Or(f["user"].Text(), s.User), cmp.Or(f["tenant"].Text(), s.Tenant)
	if f["roles"].Present() {
		s.Roles = []string{}
		for _, role := range f["roles"].List() {
			s.Roles = append(s.Roles, oneOf(role, "role", p.roles))
		}
	}
	if f["attrs"].Present() {
		s.Attrs = attributes(f["attrs"])
	}
	return s
}

func attributes(n yamlfile.Node) map[string]any {
	attrs := map[string]any{}
	for _, e := range n.Entries() {
		attrs[e.Key.Text()] = e.Value.Value()
	}
	return attrs
}

// arguments takes keys with values, or text just as a model would send it.
func arguments(n yamlfile.Node) string {
	if n.IsText() {
		return n.Text()
	}
	return args.Canonical(attributes(n))
}

// A Result is a Case that has been tried.
type Result struct {
	Case
	Got Explanation `json:"got"`
	// Fault says how Got differs from what is wanted. It is empty if the case passed.
	Fault string `json:"fault,omitempty"`
}

// A Report is the result of a test.
type Report struct {
	Passed int      `json:"passed"`
	Failed int      `json:"failed"`
	Cases  []Result `json:"cases"`
	// Unreached are the rules that matched in no case. Overruled are
	// those that matched, but only where a stricter one decided.
	Unreached []RuleResult `json:"unreached"`
	Overruled []RuleResult `json:"overruled"`
}

// Test tries each case.
func (p *Policy) Test(cases []Case) (Report, error) {
	r := Report{Unreached: []RuleResult{}, Overruled: []RuleResult{}}
	reached, decided := map[string]bool{}, map[string]bool{}
	for _, c := range cases {
		got, err := p.Explain(c.Call)
		if err != nil {
			return Report{}, err
		}
		result := Result{c, got, c.differs(got)}
		if r.Cases = append(r.Cases, result); result.Fault == "" {
			r.Passed++
		} else {
			r.Failed++
		}
		for _, rule := range got.Rules {
			if rule.Match == Matched || rule.Match == Suspended {
				reached[rule.Name] = true
				decided[rule.Name] = decided[rule.Name] || rule.Name == got.Rule || rule.Decision == got.Decision
			}
		}
	}
	for _, probe := range p.probes {
		switch rule := probe.describe(); {
		case !reached[rule.Name]:
			rule.Match = NotMatched
			r.Unreached = append(r.Unreached, rule)
		case !decided[rule.Name]:
			rule.Match = Matched
			r.Overruled = append(r.Overruled, rule)
		}
	}
	return r, nil
}

func (c *Case) differs(got Explanation) string {
	votes := 0
	for _, s := range got.Stages {
		votes += s.Count
	}
	switch {
	case got.Decision != c.Want:
		return fmt.Sprintf("want %s, got %s: %s", c.Want, got.Decision, got.Why)
	case c.WantRule != "" && got.Rule != c.WantRule:
		return fmt.Sprintf("want the rule %q, got %q: %s", c.WantRule, got.Rule, got.Why)
	case c.WantVotes != 0 && votes != c.WantVotes:
		return fmt.Sprintf("want %d votes, got %d", c.WantVotes, votes)
	}
	return ""
}
