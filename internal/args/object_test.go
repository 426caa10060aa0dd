package args_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/args"
)

const mail = `{"a/b~":true,"none":null,"sum":1.5,"to":[{"addr":"x","n":1},{"addr":"y"}]}`

func parse(t *testing.T, text string) args.Object {
	t.Helper()
	o, err := args.Parse(text)
	require.NoError(t, err)
	return o
}

func TestZeroObjectIsEmpty(t *testing.T) {
	var o args.Object
	assert.Equal(t, "{}", o.JSON())
	assert.Equal(t, "{}", o.Masked([]string{"/a"}, "#"))
	assert.Empty(t, o.Leaves(""))
	v, _ := o.Lookup("")
	assert.Equal(t, map[string]any{}, v)
}

func TestLookup(t *testing.T) {
	o := parse(t, mail)
	for pointer, want := range map[string]any{"/a~1b~0": true, "/none": nil, "/sum": json.Number("1.5"), "/to/1/addr": "y"} {
		got, ok := o.Lookup(pointer)
		assert.True(t, ok, pointer)
		assert.Equal(t, want, got, pointer)
	}
	for _, pointer := range []string{"sum", "/Sum", "/sum/x", "/a~1b~", "/to/2", "/to/01", "/to/+1", "/to/-", "/to/*", "/"} {
		_, ok := o.Lookup(pointer)
		assert.False(t, ok, pointer)
	}
}

func TestLeaves(t *testing.T) {
	for pointer, want := range map[string]string{
		"": "true 1.5 x 1 y", "/to/*/addr": "x y", "/to/0/*": "x 1", "/none": "", "/absent": "", "to": "",
	} {
		assert.Equal(t, want, strings.Join(parse(t, mail).Leaves(pointer), " "), pointer)
	}
}

func TestMasked(t *testing.T) {
	o := parse(t, mail)
	assert.JSONEq(t, `{"a/b~":true,"none":null,"sum":"#","to":[{"addr":"#","n":"#"},{"addr":"#"}]}`,
		o.Masked([]string{"/to/*/addr", "/to/0/n", "/sum", "/absent"}, "#"))
	assert.Equal(t, parse(t, mail), o, "the object is unchanged")
}

func TestFragments(t *testing.T) {
	assert.Equal(t,
		map[string]string{"/to/0/addr": "x", "/to/1": `{"addr":"y"}`, "/to/*/addr": `["x","y"]`, "/none": "null"},
		parse(t, mail).Fragments([]string{"/to/0/addr", "/to/1", "/to/*/addr", "/none", "/absent"}))
}

func TestValidPointer(t *testing.T) {
	for pointer, want := range map[string]bool{"": true, "/": true, "/a~0~1/*": true, "a": false, "/~": false, "/~2": false, "/~~0": false} {
		assert.Equal(t, want, args.ValidPointer(pointer), pointer)
	}
}
