// Package trial puts calls to a policy file, one to explain it or a file of
// them to test it. Every decision is that of toolgate.Authorize.
package trial

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

// A Policy is a policy file with the tools that it is for.
type Policy struct {
	Config toolgate.PolicyConfig
	*Index

	tools      map[string]catalog.Tool
	registry   *toolgate.Registry
	whole      *toolgate.Policy
	grantsOnly *toolgate.Policy
	probes     []probe // one a rule
}

// Load reads the policy file at path, for the tools of a catalogue and their
// registry. If the file has faults, the error is a *policyfile.Error.
func Load(path string, tools []catalog.Tool, registry *toolgate.Registry) (*Policy, error) {
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, err
	}
	p := &Policy{tools: map[string]catalog.Tool{}, registry: registry}
	for _, t := range tools {
		p.tools[t.Name] = t
	}
	if p.Config, err = policyfile.Parse(path, text, registry); err != nil {
		return nil, err
	}
	if p.whole, err = toolgate.NewPolicy(p.Config); err != nil {
		return nil, err
	}
	if p.grantsOnly, err = toolgate.NewPolicy(toolgate.PolicyConfig{Grants: p.Config.Grants}); err != nil {
		return nil, err
	}
	if p.Index, err = NewIndex(p.Config); err != nil {
		return nil, err
	}
	// A PolicyConfig does not say where its rules stand, nor what their conditions read like.
	for i, n := range member(yamlfile.Parse(path, text).Root(), "rules").List() {
		p.probes = append(p.probes, probe{rule: p.Config.Rules[i], line: n.Line(), when: strings.TrimSpace(member(n, "when").Text())})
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

// Tools returns the names of the tools, sorted.
func (p *Policy) Tools() []string { return slices.Sorted(maps.Keys(p.tools)) }
