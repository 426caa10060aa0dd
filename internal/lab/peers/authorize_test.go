// Package peers compares one policy decision with those of general engines.
package peers

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/internal/lab/versus"
	"github.com/toolgate/toolgate/when"
)

// The policy has one rule for each tool: the role support may call it with an
// amount from 0 to 100. Every engine gets its requests ready-made, for ten
// tools spread over the policy, with an amount that is allowed and one that is not.
const asked = 20

func question(i, rules int) (tool string, amount int64, allowed bool) {
	allowed = i%2 == 0
	if amount = 500; allowed {
		amount = 50
	}
	return name(i / 2 * rules / (asked / 2)), amount, allowed
}

func name(i int) string { return fmt.Sprint("tool_", i) }

// side checks every answer, so that no engine wins by being wrong.
func side[R any](label string, rules int, request func(tool string, amount int64) R, allows func(R) bool) versus.Side {
	var requests [asked]R
	var want [asked]bool
	for i := range asked {
		tool, amount, allowed := question(i, rules)
		requests[i], want[i] = request(tool, amount), allowed
	}
	return versus.Repeat(label, 10*asked, func(i int) {
		if allows(requests[i%asked]) != want[i%asked] {
			panic(label + " decided wrongly")
		}
	})
}

func each(rules int, format string) string {
	var text strings.Builder
	for i := range rules {
		fmt.Fprintf(&text, format, name(i))
	}
	return text.String()
}

func gateSide(label string, rules int, policy func(*toolgate.Registry) toolgate.PolicyConfig) versus.Side {
	registry := versus.Must(toolgate.NewRegistry())
	for i := range rules {
		versus.Check(registry.Register(gatetest.Returning(toolgate.Tool{
			Name: name(i), Risk: toolgate.Write, Schema: []byte(`{"properties":{"amount":{"type":"number"}},"required":["amount"]}`),
		}, 0)))
	}
	p := versus.Must(toolgate.NewPolicy(policy(registry)))
	return side(label, rules, func(tool string, amount int64) toolgate.Request {
		return versus.Must(registry.Request(toolgate.Subject{Roles: []string{"support"}}, tool, fmt.Sprintf(`{"amount":%d}`, amount)))
	}, func(r toolgate.Request) bool {
		decision, _ := toolgate.Authorize(p, r)
		return decision == toolgate.Allow
	})
}

func goRules(label string, rules int) versus.Side {
	return gateSide(label, rules, func(*toolgate.Registry) toolgate.PolicyConfig {
		c := toolgate.PolicyConfig{Grants: toolgate.Grants{"support": {"*"}}}
		for i := range rules {
			c.Rules = append(c.Rules, toolgate.Rule{
				Name: name(i), Tools: []string{name(i)}, Roles: []string{"support"}, When: when.Between("/amount", "0", "100"), Decision: toolgate.Allow,
			})
		}
		return c
	})
}

func fileRules(label string, rules int) versus.Side {
	return gateSide(label, rules, func(r *toolgate.Registry) toolgate.PolicyConfig {
		text := "version: 1\ngrants: {support: ['*']}\nrules:\n" +
			each(rules, "- {name: %[1]s, tools: [%[1]s], roles: [support], when: 'args.amount >= 0 && args.amount <= 100', decision: allow}\n")
		return versus.Must(policyfile.Parse("policy.yaml", []byte(text), r))
	})
}

func cedarRules(rules int) versus.Side {
	policies := versus.Must(cedar.NewPolicySetFromBytes("policy.cedar", []byte(each(rules,
		`permit (principal in Role::"support", action == Action::"%s", resource) when { context.amount >= 0 && context.amount <= 100 };`))))
	user := cedar.NewEntityUID("User", "u")
	entities := cedar.EntityMap{user: {UID: user, Parents: cedar.NewEntityUIDSet(cedar.NewEntityUID("Role", "support"))}}
	return side("cedar", rules, func(tool string, amount int64) cedar.Request {
		return cedar.Request{
			Principal: user, Action: cedar.NewEntityUID("Action", cedar.String(tool)), Resource: cedar.NewEntityUID("System", "s"),
			Context: cedar.NewRecord(cedar.RecordMap{"amount": cedar.Long(amount)}),
		}
	}, func(r cedar.Request) bool {
		decision, _ := cedar.Authorize(policies, entities, r)
		return decision == cedar.Allow
	})
}

func opaRules(rules int) versus.Side {
	ctx := context.Background()
	module := "package gate\ndefault allow := false\n" +
		each(rules, `allow if { input.tool == "%s"; "support" in input.roles; input.amount >= 0; input.amount <= 100 }`+"\n")
	query := versus.Must(rego.New(rego.Query("data.gate.allow"), rego.Module("gate.rego", module)).PrepareForEval(ctx))
	return side("opa", rules, func(tool string, amount int64) ast.Value {
		return ast.MustInterfaceToValue(map[string]any{"tool": tool, "roles": []string{"support"}, "amount": amount})
	}, func(input ast.Value) bool {
		return versus.Must(query.Eval(ctx, rego.EvalParsedInput(input))).Allowed()
	})
}

func BenchmarkAuthorize(b *testing.B) {
	for _, source := range []struct {
		name string
		side func(string, int) versus.Side
	}{{"go", goRules}, {"file", fileRules}} {
		for _, rules := range []int{10, 100, 1000} {
			b.Run(fmt.Sprint(source.name, "/", rules), func(b *testing.B) {
				versus.Run(b, source.side("gate", rules), cedarRules(rules), opaRules(rules))
			})
		}
		b.Run(source.name+"/flat", func(b *testing.B) { versus.Run(b, source.side("10000", 10_000), source.side("10", 10)) })
	}
}
