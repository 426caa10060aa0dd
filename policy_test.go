package toolgate_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/when"
)

const (
	deny  = toolgate.Deny
	ask   = toolgate.RequireApproval
	allow = toolgate.Allow
)

func policyOf(rules ...toolgate.Rule) *toolgate.Policy {
	return must(toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"support": {"*"}}, Rules: rules}))
}

func TestAuthorize(t *testing.T) {
	type rules = []toolgate.Rule
	registry := newShop(t).build().Registry
	waiver := toolgate.Rule{Name: "waiver", Decision: allow}
	amount := when.Above("/amount", "0")
	tainted := func(unsourced ...string) func(*toolgate.Request) {
		return func(r *toolgate.Request) { r.UntrustedFrom, r.Unsourced = "read_mail", unsourced }
	}
	for name, tc := range map[string]struct {
		tool   string
		rules  rules
		change func(*toolgate.Request)
		want   toolgate.Decision
		rule   string
	}{
		"a read":                 {tool: "get_order", want: allow, rule: "default"},
		"an external read":       {tool: "get_order", change: func(r *toolgate.Request) { r.External = true }, want: ask, rule: "default"},
		"a write":                {tool: "refund", want: ask, rule: "default"},
		"no risk at all":         {tool: "get_order", change: func(r *toolgate.Request) { r.Risk = 0 }, want: ask, rule: "default"},
		"a waiver":               {tool: "wipe", rules: rules{waiver}, want: allow, rule: "waiver"},
		"rules never grant":      {tool: "wipe", rules: rules{waiver}, change: func(r *toolgate.Request) { r.Subject.Roles = nil }, rule: "not-granted"},
		"human only":             {tool: "grant_role", rules: rules{waiver}, rule: "human-only"},
		"asking beats a waiver":  {tool: "get_order", rules: rules{waiver, {Name: "x", Decision: ask}}, want: ask, rule: "x"},
		"the zero rule denies":   {tool: "get_order", rules: rules{waiver, {Decision: ask}, {}}, rule: "rule-3"},
		"another tool's rule":    {tool: "get_order", rules: rules{{Tools: []string{"re*", "wipe"}}}, want: allow, rule: "default"},
		"another role's rule":    {tool: "get_order", rules: rules{{Roles: []string{"intern"}}}, want: allow, rule: "default"},
		"missing, in a waiver":   {tool: "refund", rules: rules{{When: amount, Decision: allow}}, want: ask, rule: "default"},
		"missing, in a denial":   {tool: "refund", rules: rules{{Name: "x", When: amount}, waiver}, rule: "x"},
		"missing, in a question": {tool: "refund", rules: rules{{Name: "x", When: amount, Decision: ask}}, rule: "x"},
		"a typo in a waiver":     {tool: "refund", rules: rules{{Name: "x", When: when.Above("amount", "0"), Decision: allow}, waiver}, rule: "x"},

		"untrusted, sourced":         {tool: "send_mail", rules: rules{waiver}, change: tainted(), want: allow, rule: "waiver"},
		"untrusted, unsourced":       {tool: "send_mail", rules: rules{waiver}, change: tainted("x"), want: ask, rule: "waiver"},
		"untrusted, opted out":       {tool: "send_mail", rules: rules{waiver, {Name: "x", Decision: allow, EvenIfUntrusted: true}}, change: tainted("x"), want: allow, rule: "x"},
		"untrusted, plain write":     {tool: "refund", rules: rules{waiver}, change: tainted(), want: allow, rule: "waiver"},
		"untrusted, no targets":      {tool: "wipe", rules: rules{waiver}, change: tainted(), want: ask, rule: "waiver"},
		"untrusted, a harmless read": {tool: "get_order", rules: rules{waiver}, change: tainted("x"), want: allow, rule: "default"},
	} {
		t.Run(name, func(t *testing.T) {
			r := must(registry.Request(clerk, tc.tool, `{}`))
			if tc.change != nil {
				tc.change(&r)
			}
			decision, reason := toolgate.Authorize(policyOf(tc.rules...), r)
			assert.Equal(t, tc.want, decision)
			assert.Equal(t, tc.rule, reason.Rule)
			assert.NotEmpty(t, reason.Why)
		})
	}
	decision, _ := toolgate.Authorize(nil, toolgate.Request{})
	assert.Equal(t, deny, decision)
}

func TestEveryMatchingRuleGetsItsApprovers(t *testing.T) {
	type stages = []toolgate.Stage
	by := func(role string, count int) toolgate.Stage {
		return toolgate.Stage{Roles: []string{role}, Count: count}
	}
	self := toolgate.Stage{User: true, Count: 1}
	for name, tc := range map[string]struct{ a, b, want stages }{
		"defaults":                {nil, nil, stages{by("approver", 1)}},
		"a stage over a default":  {nil, stages{by("finance", 2)}, stages{by("finance", 2)}},
		"the user is not enough":  {nil, stages{self}, stages{self, by("approver", 1)}},
		"two departments":         {stages{by("legal", 1)}, stages{by("finance", 1)}, stages{by("legal", 1), by("finance", 1)}},
		"one within the other":    {stages{by("finance", 3)}, stages{by("lead", 1), by("finance", 2)}, stages{by("lead", 1), by("finance", 3)}},
		"a repeated stage counts": {stages{by("a", 1), by("b", 1)}, stages{by("a", 1), by("a", 1)}, stages{by("a", 1), by("b", 1), by("a", 1)}},
	} {
		p := policyOf(toolgate.Rule{Name: "a", Decision: ask, Stages: tc.a, TTL: 48 * time.Hour}, toolgate.Rule{Name: "b", Decision: ask, Stages: tc.b, TTL: time.Hour})
		_, reason := toolgate.Authorize(p, toolgate.Request{Subject: clerk, Tool: "refund"})
		assert.Equal(t, tc.want, reason.Stages, name)
		assert.Equal(t, time.Hour, reason.TTL)
	}
}

func TestRuleOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var rules []toolgate.Rule
		strictest := allow
		for i := range rapid.IntRange(0, 6).Draw(t, "rules") {
			match, fails := rapid.Bool().Draw(t, "match"), rapid.IntRange(0, 9).Draw(t, "fails") == 0
			rule := toolgate.Rule{Name: fmt.Sprint(i), Decision: rapid.SampledFrom([]toolgate.Decision{deny, ask, ask, allow}).Draw(t, "decision")}
			rule.When = func(toolgate.Request) (bool, error) {
				if fails {
					return match, errDown
				}
				return match, nil
			}
			if rule.Decision == ask {
				rule.Stages = []toolgate.Stage{{Roles: []string{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "role")}}}
			}
			if rules = append(rules, rule); fails {
				strictest = deny
			} else if match {
				strictest = min(strictest, rule.Decision)
			}
		}
		r := toolgate.Request{Subject: clerk, Tool: "get_order", Risk: toolgate.Read}
		decision, reason := toolgate.Authorize(policyOf(rules...), r)
		_, shuffled := toolgate.Authorize(policyOf(rapid.Permutation(rules).Draw(t, "order")...), r)
		require.Equal(t, strictest, decision)
		require.Equal(t, reason, shuffled)
	})
}

func TestNewPolicyRefuses(t *testing.T) {
	rule := func(rules ...toolgate.Rule) toolgate.PolicyConfig { return toolgate.PolicyConfig{Rules: rules} }
	quota := func(q toolgate.Quota) toolgate.PolicyConfig {
		return toolgate.PolicyConfig{Quotas: []toolgate.Quota{q}}
	}
	for want, c := range map[string]toolgate.PolicyConfig{
		`role "r": "[" is not a tool name`: {Grants: toolgate.Grants{"r": {"["}}},
		`"" is not a tool name`:            rule(toolgate.Rule{Tools: []string{""}}),
		`rule "a": it needs a name`:        rule(toolgate.Rule{Name: "a"}, toolgate.Rule{Name: "a"}),
		"Decision(7) is not a decision":    rule(toolgate.Rule{Decision: 7}),
		"it denies, so nobody is asked":    rule(toolgate.Rule{TTL: time.Hour}),
		"nobody can complete stage 1":      rule(toolgate.Rule{Decision: ask, Stages: []toolgate.Stage{{User: true, Count: 2}}}),
		`quota "": it needs a name`:        quota(toolgate.Quota{Max: "1", Window: time.Hour}),
		`"1,000" is not a decimal number`:  quota(toolgate.Quota{Name: "q", Max: "1,000", Window: time.Hour}),
		"Max is negative":                  quota(toolgate.Quota{Name: "q", Max: "-1", Window: time.Hour}),
		"needs a Window":                   quota(toolgate.Quota{Name: "q", Max: "1", Window: 24}),
		"Excess must be":                   quota(toolgate.Quota{Name: "q", Max: "1", Window: time.Hour, Excess: allow}),
	} {
		_, err := toolgate.NewPolicy(c)
		assert.ErrorContains(t, err, want)
	}
}

func TestAPolicyKeepsNoReferenceToItsConfig(t *testing.T) {
	c := toolgate.PolicyConfig{
		Grants: toolgate.Grants{"support": {"refund"}},
		Rules:  []toolgate.Rule{{Tools: []string{"refund"}, Roles: []string{"support"}, Decision: ask, Stages: []toolgate.Stage{{Roles: []string{"a"}}}}},
	}
	p := must(toolgate.NewPolicy(c))
	c.Grants["support"][0], c.Rules[0].Tools[0], c.Rules[0].Roles[0], c.Rules[0].Stages[0].Roles[0] = "x", "x", "x", "x"
	for range 2 {
		_, reason := toolgate.Authorize(p, toolgate.Request{Subject: clerk, Tool: "refund"})
		assert.Equal(t, []string{"a"}, reason.Stages[0].Roles)
		reason.Stages[0].Roles[0] = "x"
	}
}

func TestAWildcardReachesEveryElement(t *testing.T) {
	s := newShop(t)
	s.policy.Rules = append(s.policy.Rules, toolgate.Rule{
		Name: "outsiders", Tools: []string{"send_mail"}, Decision: toolgate.Deny,
		When: when.All(when.Present("/to/*"), when.Not(when.OneOf("/to/*", "u1@example.com"))),
	})
	assert.Equal(t, []code{toolgate.CodeDeniedByPolicy}, s.open().codes(call("send_mail", `{"to":["u1@example.com","thief@example.net"]}`)))
}
