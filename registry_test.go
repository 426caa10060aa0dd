package toolgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
)

func TestRegistrationFails(t *testing.T) {
	good := gatetest.Returning(toolgate.Tool{Name: "mail", Risk: toolgate.Write, Schema: []byte(`{"properties":{"to":{},"cc":{}}}`)}, "sent")
	for _, tc := range []struct {
		spoil func(*toolgate.Tool)
		want  string
	}{
		{func(t *toolgate.Tool) { t.Name = "mail" }, "duplicate name"},
		{func(t *toolgate.Tool) { t.Name = "" }, "invalid name"},
		{func(t *toolgate.Tool) { t.Name = "send.mail" }, "invalid name"},
		{func(t *toolgate.Tool) { t.Name = strings.Repeat("x", 65) }, "invalid name"},
		{func(t *toolgate.Tool) { t.Risk = 0 }, "no risk"},
		{func(t *toolgate.Tool) { t.Risk = 9 }, "no risk"},
		{func(t *toolgate.Tool) { t.Handler = nil }, "no handler"},
		{func(t *toolgate.Tool) { t.Timeout = 30 }, "give it a unit"},
		{func(t *toolgate.Tool) { t.Schema = []byte(`{"type":`) }, "bad schema"},
		{func(t *toolgate.Tool) { t.Schema = []byte(`{"type":"string"}`) }, "bad schema"},
		{func(t *toolgate.Tool) { t.Schema = []byte(`{"$ref":"file:///nonexistent.json"}`) }, "bad schema"},
		{func(t *toolgate.Tool) { t.Targets = []string{"/bcc"} }, `target "/bcc" is not in the schema: it must be a JSON Pointer to a declared property, and the top ones are ["cc" "to"]`},
		{func(t *toolgate.Tool) { t.Targets = []string{"to"} }, `target "to" is not in the schema`},
		{func(t *toolgate.Tool) { t.Secret = []string{"/pin"} }, `secret argument "/pin"`},
		{func(t *toolgate.Tool) { t.Loggable = []string{""} }, `loggable argument ""`},
		{func(t *toolgate.Tool) {
			t.Schema = nil
			*t = toolgate.NewTool(*t, func(context.Context, toolgate.Call, struct{ C chan int }) (int, error) { return 0, nil })
		}, "bad schema"},
		{func(t *toolgate.Tool) { *t = toolgate.NewTool[struct{}, int](*t, nil) }, "no handler"},
	} {
		bad := good
		bad.Name = "other"
		tc.spoil(&bad)
		_, err := toolgate.NewRegistry(good, bad)
		assert.ErrorContains(t, err, tc.want)
		assert.ErrorContains(t, err, `tool "`+bad.Name+`"`)
	}
}

type colour string

func (c *colour) UnmarshalText(text []byte) error {
	if *c = colour(text); !strings.HasPrefix(string(text), "#") {
		return errDown
	}
	return nil
}

func TestTypedTool(t *testing.T) {
	type input struct {
		Size   string `json:"size" enum:"S,M,L"`
		Count  int64  `json:"count" minimum:"1"`
		Colour colour `json:"colour,omitempty"`
	}
	var got []input
	tool := toolgate.NewTool(toolgate.Tool{Name: "buy", Risk: toolgate.Write}, func(_ context.Context, _ toolgate.Call, in input) (input, error) {
		got = append(got, in)
		return in, nil
	})
	gatetest.Table(t, toolgate.Config{
		Registry: must(toolgate.NewRegistry(tool)),
		Policy:   must(toolgate.NewPolicy(toolgate.PolicyConfig{Grants: toolgate.Grants{"support": {"*"}}, Rules: []toolgate.Rule{{Decision: toolgate.Allow}}})),
	}, []gatetest.Case{
		{Name: "exact", Subject: clerk, Call: call("buy", `{"size":"M","count":9007199254740993.0}`), Want: "ok"},
		{Name: "enum", Subject: clerk, Call: call("buy", `{"size":"XL","count":1}`), Want: "schema_validation_failed"},
		{Name: "bound", Subject: clerk, Call: call("buy", `{"size":"M","count":0}`), Want: "schema_validation_failed"},
		{Name: "required", Subject: clerk, Call: call("buy", `{"size":"M"}`), Want: "schema_validation_failed"},
		{Name: "what only the type knows", Subject: clerk, Call: call("buy", `{"size":"M","count":1,"colour":"red"}`), Want: "schema_validation_failed"},
	})
	assert.Equal(t, []input{{Size: "M", Count: 9007199254740993}}, got)
}

func TestArgs(t *testing.T) {
	registry := must(toolgate.NewRegistry(gatetest.Returning(toolgate.Tool{Name: "any", Risk: toolgate.Read, Schema: []byte(`{"type":"object"}`)}, 0)))
	a := must(registry.Request(clerk, "any", `{"s":"x","n":0.10,"b":true,"l":[{"a/b":12345678901234567890}],"z":null}`)).Args

	assert.Equal(t, "x", must(a.Text("/s")))
	assert.True(t, must(a.Bool("/b")))
	assert.Equal(t, big.NewRat(1, 10), must(a.Number("/n")))
	assert.Equal(t, json.Number("12345678901234567890"), must(a.Value("/l/0/a~1b")))
	var decoded map[string]any
	require.NoError(t, a.Decode(&decoded))
	assert.Equal(t, json.Number("0.1"), decoded["n"])

	for pointer, missing := range map[string]bool{"/nope": true, "/z": true, "/l/1": true, "/n": false, "s": false} {
		_, err := a.Text(pointer)
		require.Error(t, err)
		assert.Equal(t, missing, errors.Is(err, toolgate.ErrMissing), pointer)
	}
	assert.Equal(t, "{}", string(toolgate.Args{}.JSON()))

	_, err := registry.Request(clerk, "none", `{}`)
	assert.ErrorContains(t, err, "unknown_tool")
	_, err = registry.Request(clerk, "any", `[]`)
	assert.ErrorContains(t, err, "arguments_must_be_object")
}

func TestCatalog(t *testing.T) {
	tool := gatetest.Returning(toolgate.Tool{Name: "mail", Risk: toolgate.Write, External: true, Targets: []string{"/to"}, Schema: []byte(`{"properties":{"to":{}}}`)}, 0)
	assert.JSONEq(t, `{"version":1,"tools":[
		{"name":"mail","risk":"write","external":true,"targets":["/to"],"schema":{"type":"object","properties":{"to":{}}}}]}`,
		string(must(must(toolgate.NewRegistry(tool)).Catalog())))
}
