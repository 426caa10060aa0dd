package policyfile_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
)

const format1 = "testdata/format1.yaml"

func format1Text(t testing.TB) string {
	text, err := os.ReadFile(format1)
	require.NoError(t, err)
	return string(text)
}

func TestFormat1Decides(t *testing.T) {
	policy, err := policyfile.Load(format1, registry)
	require.NoError(t, err)
	_, err = toolgate.New(toolgate.Config{Registry: registry, Policy: policy})
	require.NoError(t, err)

	for _, c := range []struct{ role, tool, arguments, want string }{
		{"support", "get_order", `{}`, "allow default"},
		{"buyer", "refund", `{"amount":1}`, "deny not-granted"},
		{"support", "refund", `{"amount":100}`, "allow small-refunds"},
		{"support", "refund", `{"amount":100.000000000000000001}`, "require_approval default"},
		{"support", "refund", `{"amount":1001}`, "require_approval large-refunds"},
		{"support", "refund", `{}`, "deny large-refunds"},
		{"support trainee", "refund", `{"amount":1}`, "deny trainees-only-read"},
		{"support", "send_email", `{"to":[" Bo@Example.com"]}`, "allow mail-to-colleagues"},
		{"support", "send_email", `{"to":["bo@other.test@example.com"]}`, "require_approval default"},
		{"support", "send_email", `{}`, "require_approval default"},
		{"support", "send_email", `{"to":[],"body":"4111111111111111"}`, "deny no-secrets-by-mail"},
		{"buyer", "place_order", `{"items":[{"sku":"a","price":0.1,"quantity":3}]}`, "allow small-orders"},
		{"buyer", "place_order", `{"items":[{"sku":"a","price":0.1,"quantity":4}]}`, "require_approval default"},
	} {
		r := request(t, c.tool, c.arguments)
		r.Subject.Roles, r.Subject.Attrs, r.Attrs = strings.Fields(c.role), map[string]any{"budget": "0.3"}, map[string]any{"owner": "ann"}
		decision, reason := toolgate.Authorize(policy, r)
		assert.Equal(t, c.want, decision.String()+" "+reason.Rule, "%s %s: %s", c.tool, c.arguments, reason.Why)
	}
}

func TestFormat1Terms(t *testing.T) {
	c, err := policyfile.Parse(format1, []byte(format1Text(t)), registry)
	require.NoError(t, err)
	finance := []toolgate.Stage{{User: true}, {Roles: []string{"finance", "controller"}, Count: 2}}
	assert.Equal(t, finance, c.Rules[1].Stages)
	assert.Equal(t, 4*time.Hour, c.Rules[1].TTL)
	assert.Equal(t, []string{"support"}, c.Rules[0].Roles)
	assert.True(t, c.Rules[3].EvenIfUntrusted)
	assert.Equal(t, []toolgate.Quota{
		{
			Name: "daily-refunds", Tools: []string{"refund"}, Sum: "/amount", Max: "2500.50", Window: 24 * time.Hour,
			PerTenant: true, PerAgent: true, PerUser: true, PerTool: true,
			Excess: toolgate.RequireApproval, Stages: finance, TTL: 30 * time.Minute,
		},
		{Name: "mails", Tools: []string{"send_email"}, Max: "20", Window: time.Hour},
	}, c.Quotas)
}

func TestVersionFollowsMeaning(t *testing.T) {
	clean := format1Text(t)
	version := func(text string) string {
		c, err := policyfile.Parse("p.yaml", []byte(text), registry)
		require.NoError(t, err)
		return c.Version
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"BOM":         "\ufeff" + clean,
		"UTF-16":      utf16,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines": "\n\n" + strings.ReplaceAll(clean, "\n\n", "\n\n\n") + "\n\n",
		"letter case": strings.NewReplacer(": allow", ": Allow", ": require_approval", ": Require-Approval", ": true", ": TRUE").Replace(clean),
		"comments":    strings.ReplaceAll(clean, "rules:", "rules: # signed off"),
	} {
		assert.Equal(t, version(clean), version(text), name)
	}
	for _, edit := range [][2]string{{"<= 100", "<= 101"}, {"count: 2", "count: 1"}, {"max: 20", "max: 21"}, {"trainee: []", "trainee: [refund]"}} {
		assert.NotEqual(t, version(clean), version(strings.Replace(clean, edit[0], edit[1], 1)), edit[1])
	}
}

func TestRefusedFiles(t *testing.T) {
	const head = "version: 1\ngrants: {support: [refund]}\n"
	rule := func(keys string) string { return head + "rules:\n- {name: r, " + keys + "}\n" }
	quota := func(keys string) string { return head + "quotas:\n- {name: q, tools: refund, " + keys + "}\n" }
	for _, c := range []struct{ text, want string }{
		{"", `: the file is empty`},
		{"grants: {}", `:1:1: the file has no "version": start it with "version: 1"`},
		{"version: 2\nother: 1", `:1:10: the file has version 2, and this release reads up to 1: upgrade toolgate`},
		{"version: 1", `:1:1: the file has no "grants"`},
		{head + "rule: []", `:3:1: unknown key "rule": did you mean "rules"?`},
		{head + "rules:", `:3:7: "rules" has no value`},
		{head + "rules: []\nrules: []", `:4:1: duplicate key "rules": merge it with the one on line 3`},
		{head + "---\nrules: []", `:3:1: a second document starts here`},
		{"version: 1\ngrants: {a: [refnud]}", `:2:14: unknown tool "refnud": did you mean "refund"?`},
		{"version: 1\ngrants: {a: [list_*]}", `:2:14: "list_*" matches no tool`},
		{"version: 1\ngrants: {a: [*]}", `:2:15: invalid YAML`},
		{rule("decision: allow"), `:4:3: an item of "rules" has no "tools"`},
		{rule("tools: refund"), `:4:3: an item of "rules" has no "decision"`},
		{rule("tools: [], decision: allow"), `:4:20: this list is empty: name the tools, or write "*" for all`},
		{rule("tools: , decision: allow"), `"tools" has no value`},
		{rule("tools: [''], decision: allow"), `an item of "tools" has no value`},
		{rule("tools: refund, decision: alow"), `:4:38: unknown decision "alow": did you mean "allow"?`},
		{rule("tools: refund, decision: allow, when: "), `"when" has no value`},
		{rule("tools: refund, decision: allow, when: ' '"), `"when" has no value`},
		{rule("tools: refund, decision: allow, when: [a]"), `"when" cannot be a list`},
		{rule("tools: refund, decision: allow, when: ! args.urgent"), `YAML reads a leading "!" as a tag`},
		{rule("tools: refund, decision: allow, roles: []"), `this list is empty: leave "roles" out`},
		{rule("tools: refund, decision: deny, roles: [supprot]"), `did you mean "support"?`},
		{rule("tools: refund, decision: deny, ttl: 1h"), `"ttl" has no use`},
		{rule("tools: refund, decision: deny, even_if_untrusted: true"), `only for a rule that allows`},
		{rule("tools: refund, decision: allow, even_if_untrusted: no"), `cannot be "no": give it true or false`},
		{rule("tools: refund, decision: allow, ttl: 60"), `"ttl" cannot be "60"`},
		{rule("tools: refund, decision: allow, stages: []"), `this list is empty`},
		{rule("tools: refund, decision: allow, stages: [{count: 2}]"), `nobody can complete this stage`},
		{rule("tools: refund, decision: allow, stages: [{roles: a, count: 0}]"), `"count" cannot be "0"`},
		{head + "rules:\n- name: r\n  tools: refund\n  decision: allow\n  stages:\n  - roles: finance, legal", `:8:12: "roles" would be one item, commas and all: write [finance, legal]`},
		{rule("tools: refund, decision: deny") + "- {name: r, tools: refund, decision: deny}", `:5:10: the name "r" is taken on line 4`},
		{quota("max: '1,000', window: 1h"), `"max" cannot be "1,000"`},
		{quota("max: -1, window: 1h"), `"max" cannot be "-1"`},
		{quota("max: 1, window: 1h, per: users"), `unknown scope "users": did you mean "user"?`},
		{quota("max: 1, window: 1h, excess: allow"), `unknown excess "allow": use one of deny, require_approval`},
		{quota("max: 1, window: 1h, ttl: 1h"), `set "excess: require_approval"`},
		{quota("max: 1, window: 1h, sum: amount"), `name one argument, such as args.amount`},
		{quota("max: 1, window: 1h, sum: args.amout"), `tool "refund" has no argument "amout": did you mean "amount"?`},
		{quota("max: 1, window: 1h, sum: /customer/tier"), `argument /customer/tier of tool "refund" is not a number`},
	} {
		_, err := policyfile.Parse("p.yaml", []byte(c.text), registry)
		var refused *policyfile.Error
		if assert.ErrorAs(t, err, &refused, c.text) {
			assert.Len(t, refused.Problems, 1, "%s\n%v", c.text, err)
			assert.ErrorContains(t, err, c.want, c.text)
		}
	}
}

func TestQuotaSumsOverAnArray(t *testing.T) {
	c, err := policyfile.Parse("p.yaml", []byte("version: 1\ngrants: {}\nquotas: [{name: q, tools: place_order, sum: /items/*/price, max: 1, window: 1h}]"), registry)
	require.NoError(t, err)
	assert.Equal(t, "/items/*/price", c.Quotas[0].Sum)
}

func TestEveryFaultAtOnce(t *testing.T) {
	text := strings.NewReplacer("a.trim()", "a.trimm()", "window: 1h", "windw: 1h", "[get_*, refund", "[get_*, Refund").Replace(format1Text(t))
	_, err := policyfile.Parse("p.yaml", []byte(strings.ReplaceAll(text, "\n", "\r\n")), registry)
	encoded, _ := json.Marshal(err)
	assert.JSONEq(t, `{"problems":[
		{"file":"p.yaml","line":6,"column":20,"message":"unknown tool \"Refund\"","suggestion":"did you mean \"refund\"?"},
		{"file":"p.yaml","line":36,"column":29,"message":"unknown function \"trimm\"","suggestion":"did you mean \"trim\"?"},
		{"file":"p.yaml","line":70,"column":5,"message":"unknown key \"windw\"","suggestion":"did you mean \"window\"?"}]}`, string(encoded))
}

func TestALaterLoadSeesLaterTools(t *testing.T) {
	r, text := newRegistry(), oneRule("pay", "args.amount > 1")
	_, err := policyfile.Parse("p.yaml", text, r)
	require.ErrorContains(t, err, `unknown tool "pay"`)
	require.NoError(t, r.Register(tool("pay", toolgate.Write, `"amount":{"type":"number"}`)))
	_, err = policyfile.Parse("p.yaml", text, r)
	assert.NoError(t, err)
}

func TestLoadErrors(t *testing.T) {
	_, err := policyfile.Load("testdata/absent.yaml", registry)
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = policyfile.Load(format1, nil)
	assert.ErrorContains(t, err, "no Registry")
}

// A file is refused with a position or accepted by a Gate, and never panics.
func FuzzParse(f *testing.F) {
	f.Add([]byte(format1Text(f)))
	f.Add(oneRule("refund", `args.amount < -1.5e3 || {"a": 1}[args.currency] == 1`))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := policyfile.Parse("p.yaml", text, registry)
		if err != nil {
			var refused *policyfile.Error
			require.ErrorAs(t, err, &refused)
			return
		}
		policy, err := toolgate.NewPolicy(c)
		require.NoError(t, err)
		_, err = toolgate.New(toolgate.Config{Registry: registry, Policy: policy})
		require.NoError(t, err)
	})
}
