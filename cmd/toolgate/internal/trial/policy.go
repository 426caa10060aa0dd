// Package trial puts calls to a policy file, one to explain it or a file of
// them to test it. Every decision is that of toolgate.Authorize.
package trial

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/glob"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

// A Policy is a policy file with the tools that it is for. It is not safe for concurrent use.
type Policy struct {
	Config toolgate.PolicyConfig

	tools      []catalog.Tool
	registry   *toolgate.Registry
	whole      *toolgate.Policy
	grantsOnly *toolgate.Policy
	probes     []*probe // one a rule
}

// Load reads the policy file at path, for the tools of a catalogue and their
// registry. If the file has faults, the error is a *policyfile.Error.
func Load(path string, tools []catalog.Tool, registry *toolgate.Registry) (*Policy, error) {
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := &Policy{tools: tools, registry: registry}
	if p.Config, err = policyfile.Parse(path, text, registry); err != nil {
		return nil, err
	}
	if p.whole, err = toolgate.NewPolicy(p.Config); err != nil {
		return nil, err
	}
	if p.grantsOnly, err = toolgate.NewPolicy(toolgate.PolicyConfig{Grants: p.Config.Grants}); err != nil {
		return nil, err
	}
	// A PolicyConfig does not say where its rules stand, nor what their conditions read like.
	for i, n := range member(yamlfile.Parse(path, text).Root(), "rules").List() {
		p.probes = append(p.probes, &probe{rule: p.Config.Rules[i], line: n.Line(), when: strings.TrimSpace(member(n, "when").Text())})
	}
	return p, nil
}

func member(n yamlfile.Node, key string) yamlfile.Node {
	for _, e := range n.Entries() {
		if e.Key.Text() == key {
			return e.Value
		}
	}
	return yamlfile.Node{}
}

// Digest is how audit events name the policy.
func (p *Policy) Digest() string {
	_, reason := toolgate.Authorize(p.whole, toolgate.Request{})
	return reason.Policy
}

// Tools returns the names of the tools.
func (p *Policy) Tools() (names []string) {
	for _, t := range p.tools {
		names = append(names, t.Name)
	}
	return names
}

// Grantees returns the roles that are granted a tool, sorted.
func (p *Policy) Grantees(tool string) []string {
	roles := []string{}
	for role, patterns := range p.Config.Grants {
		if covers(patterns, tool) {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}

func covers(patterns []string, tool string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return glob.Match(pattern, tool) })
}
