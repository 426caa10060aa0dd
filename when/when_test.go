package when_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gatetest"
	"github.com/toolgate/toolgate/when"
)

func request(arguments string) (toolgate.Request, error) {
	registry, err := toolgate.NewRegistry(gatetest.Returning(toolgate.Tool{Name: "pay", Risk: toolgate.Write, Schema: []byte(`{"type":"object"}`)}, 0))
	if err != nil {
		return toolgate.Request{}, err
	}
	return registry.Request(toolgate.Subject{User: "u1"}, "pay", arguments)
}

func TestConditions(t *testing.T) {
	small, euro := when.Between("/n", "0", "100"), when.OneOf("/c", "EUR", "CHF")
	for i, tc := range []struct {
		when            when.Condition
		arguments, want string
	}{
		{small, `{"n":100}`, "true"},
		{small, `{"n":0}`, "true"},
		{small, `{"n":100.000000000000000001}`, "false"},
		{small, `{"n":-1e6}`, "false"},
		{small, `{}`, "missing"},
		{small, `{"n":"5"}`, "error"},
		{when.Above("/n", "9007199254740992"), `{"n":9007199254740993}`, "true"},
		{when.Above("/n", "0.3"), `{"n":0.30}`, "false"},
		{when.Above("/n", "1,000"), `{}`, "error"},
		{when.Between("/n", "0", "1/3"), `{"n":0}`, "error"},
		{euro, `{"c":"EUR"}`, "true"},
		{euro, `{"c":"eur"}`, "false"},
		{euro, `{"c":["CHF","EUR"]}`, "true"},
		{euro, `{"c":["EUR","USD"]}`, "false"},
		{euro, `{"c":1}`, "error"},
		{when.Not(euro), `{"c":"USD"}`, "true"},
		{when.Not(euro), `{}`, "missing"},
		{when.All(small, euro), `{"n":1,"c":"EUR"}`, "true"},
		{when.All(when.Present("/n"), small), `{"n":null}`, "false"},
		{when.Present("n"), `{}`, "error"},
		{when.OwnerIsUser("mine"), `{}`, "true"},
		{when.OwnerIsUser("theirs"), `{}`, "false"},
		{when.OwnerIsUser("owner"), `{"owner":"u1"}`, "error"},
	} {
		r, err := request(tc.arguments)
		require.NoError(t, err)
		r.Attrs = map[string]any{"mine": "u1", "theirs": "u2"}
		holds, err := tc.when(r)
		got := fmt.Sprint(holds)
		if errors.Is(err, toolgate.ErrMissing) {
			got = "missing"
		} else if err != nil {
			got = "error"
		}
		assert.Equal(t, tc.want, got, "case %d: %s", i, tc.arguments)
		assert.False(t, holds && err != nil)
	}
}

func TestNobodyOwnsWhatHasNoOwner(t *testing.T) {
	holds, err := when.OwnerIsUser("owner")(toolgate.Request{Attrs: map[string]any{"owner": ""}})
	assert.NoError(t, err)
	assert.False(t, holds)
}

func Example() {
	smallAndLocal := when.All(when.Between("/amount", "0", "99.99"), when.OneOf("/currency", "EUR", "CHF"))
	for _, arguments := range []string{`{"amount":99.99,"currency":"EUR"}`, `{"amount":99.990001,"currency":"EUR"}`} {
		r, _ := request(arguments)
		fmt.Println(smallAndLocal(r))
	}
	// Output:
	// true <nil>
	// false <nil>
}
