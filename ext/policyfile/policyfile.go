// Package policyfile reads a [toolgate.Policy] from a YAML file, so that
// people can review it without reading Go, and change it without a release.
//
//	version: 1
//	grants:
//	  support: [get_*, refund]
//	rules:
//	  - name: small-refunds
//	    tools: [refund]
//	    when: args.amount > 0 && args.amount <= 100
//	    decision: allow
//	...
//
// A file becomes the same rules that Go code would declare, and
// [toolgate.Authorize] decides. Conditions are in CEL, with exact numbers, and
// are checked against the schema of each tool that their rule covers. The
// format is described in docs/policy-files.md.
package policyfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/yamlfile"
)

// Load reads the policy file at path, for the tools of r. If the file has
// faults, the error is an [*Error].
func Load(path string, r *toolgate.Registry) (*toolgate.Policy, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	c, err := Parse(path, text, r)
	if err != nil {
		return nil, err
	}
	return toolgate.NewPolicy(c)
}

func readFile(path string) ([]byte, error) {
	text, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("policyfile: %w", err)
	}
	return text, nil
}

// Parse reads the text of a policy file, of up to 8 MiB, for the tools of r.
// A host may add to the result before it calls [toolgate.NewPolicy]. If the
// text has faults, the error is an [*Error] that calls the file name.
//
// The Version is a digest of what the file says, so comments, layout and
// encoding do not change it.
func Parse(name string, text []byte, r *toolgate.Registry) (toolgate.PolicyConfig, error) {
	return compile(yamlfile.Parse(name, text), r)
}

func compile(file *yamlfile.File, r *toolgate.Registry) (toolgate.PolicyConfig, error) {
	if r == nil {
		return toolgate.PolicyConfig{}, errors.New("policyfile: no Registry to check the file against")
	}
	tools, err := newToolSet(r)
	if err != nil {
		return toolgate.PolicyConfig{}, fmt.Errorf("policyfile: %w", err)
	}
	c := readPolicy(file, tools)
	var problems []Problem
	for _, p := range file.Problems() {
		problems = append(problems, Problem(p))
	}
	if problems != nil {
		return toolgate.PolicyConfig{}, &Error{problems}
	}
	return c, nil
}

// An Error lists the faults of a policy file: up to a hundred, in the file's order.
type Error struct {
	Problems []Problem `json:"problems"`
}

// Error returns the problems, one a line.
func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// A Problem is one fault of a policy file.
type Problem struct {
	File string `json:"file"`
	// Line and Column count from 1. They are 0 for a fault of the whole file.
	Line       int    `json:"line"`
	Column     int    `json:"column"`
	Message    string `json:"message"`
	Suggestion string `json:"suggestion,omitempty"`
}

// String returns "file:line:column: message: suggestion", safe for a terminal.
func (p Problem) String() string { return yamlfile.Problem(p).Error() }
