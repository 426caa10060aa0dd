package policyfile_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ext/policyfile"
)

func tool(name string, risk toolgate.Risk, properties string) toolgate.Tool {
	return toolgate.Tool{
		Name: name, Risk: risk, Schema: []byte(`{"type":"object","properties":{` + properties + `}}`),
		Handler:    func(context.Context, toolgate.Call) (any, error) { return "done", nil },
		Attributes: func(context.Context, toolgate.Call) (map[string]any, error) { return nil, nil },
	}
}

func newRegistry() *toolgate.Registry {
	getOrder := tool("get_order", toolgate.Read, `"id":{"type":"string"}`)
	getOrder.Attributes = nil
	r, err := toolgate.NewRegistry(
		getOrder,
		tool("refund", toolgate.Write, `"amount":{"type":"number"},"fee":{"type":["number","null"]},"currency":{"type":"string"},
			"urgent":{"type":"boolean"},"any":{},"a/b-c":{"type":"integer"},
			"labels":{"type":"object","additionalProperties":{"type":"string"}},
			"customer":{"type":"object","properties":{"tier":{"type":"string"}}}`),
		tool("send_email", toolgate.Write, `"to":{"type":"array","items":{"type":"string"}},"body":{"type":"string"}`),
		tool("place_order", toolgate.Write, `"items":{"type":"array","items":{"type":"object","properties":{
			"sku":{"type":"string"},"price":{"type":"number"},"quantity":{"type":"integer"}}}}`),
	)
	if err != nil {
		panic(err)
	}
	return r
}

var (
	registry = newRegistry()
	ann      = toolgate.Subject{Agent: "bot", User: "ann", Tenant: "acme", Roles: []string{"support", "buyer"}}
)

// oneRule is a file whose condition starts at line 7, column 12.
func oneRule(tool, when string) []byte {
	return fmt.Appendf(nil, "version: 1\ngrants: {support: ['*']}\nrules:\n  - name: r\n    tools: [%s]\n    decision: allow\n    when: %s\n", tool, strconv.Quote(when))
}

func condition(t testing.TB, tool, when string) func(toolgate.Request) (bool, error) {
	t.Helper()
	c, err := policyfile.Parse("p.yaml", oneRule(tool, when), registry)
	require.NoError(t, err)
	return c.Rules[0].When
}

func request(t require.TestingT, tool, arguments string) toolgate.Request {
	r, err := registry.Request(ann, tool, arguments)
	require.NoError(t, err)
	return r
}
