package args_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/code"
)

var repaired = []struct{ text, want, repairs string }{
	{`{"a":"{'b': True,}"}`, `{"a":"{'b': True,}"}`, ""},
	{" \n", `{}`, "empty"},
	{"\uFEFF{}", `{}`, "byte_order_mark"},
	{"```JSON\r\n{\"a\":\"```\"}\r\n```\r\n", "{\"a\":\"```\"}", "code_fence"},
	{`"{\"a\":1}"`, `{"a":1}`, "double_encoded"},
	{`{} {"a":1,"b":2} {"b":2.0,"a":1}`, `{"a":1,"b":2}`, "concatenated"},
	{`{'a': ['it\'s "x"', "it's", None, False]}`, `{"a":["it's \"x\"","it's",null,false]}`, "python_literal"},
	{`{"a":[1 , ] , }`, `{"a":[1]}`, "trailing_comma"},
	{"{\"a\":\"x\r\n\ty\"}", `{"a":"x\r\n\ty"}`, "raw_control"},
	{`{"a":[{"b":true`, `{"a":[{"b":true}]}`, "closed_brackets"},
	{`{"a":[1]`, `{"a":[1]}`, "closed_brackets"},
}

var refused = map[string][]string{
	code.TruncatedArguments: {
		`{`, `{"a`, `{"a"`, `{"a":`, `{"a":1`, `{"a":1 `, `{"a":1.`, `{"a":tru`, `{"a":"b",`, `{"a":[`, `{"a":"b`, `{"a":"\`,
		`{"a":"\u00`, `{"a":"\ud83d`, "{\"a\":\"\xe3\x81", `"{\"a\":\"b\""`, "``````",
	},
	code.InvalidJSONArguments: {
		`{"a":1}{}`, `{"a":1}{"a":2}`, `{"a":1} done`, `{"a":1}}`, `{,}`, `{"a":[,]}`, `{"a":[1,,]}`, `{"a":["b"}`, `{a:1}`,
		`{"a":1,"\u0061":1}`, `{"a":01}`, `{"a":+1}`, `{"a":Infinity}`, `{"a":"\udc00"}`, `{"a":"\ud83d\u0041"}`, `{"a":"\u+123"}`,
		"{\"a\":\"\xff\"}", "{\"a\":\"\x1b\"}", `{"a":"\'"}`, `{'a':'\/'}`, `{'a':'\x41'}`, `{"a":1 /* b */}`, "```json\n{}",
		`{"a":["ls</tool_call>"]}`, "{\"a\":\"b\"\x00",
	},
	code.ArgumentsTooLarge: {`"{\"a\":1e999}"`, "```" + deep(args.MaxDepth+1) + "```"},
}

func TestLenientRepairs(t *testing.T) {
	for _, c := range repaired {
		v, repairs, fault := args.Lenient(c.text, true)
		require.Nil(t, fault, c.text)
		assert.Equal(t, c.want, args.Canonical(v))
		assert.Equal(t, c.repairs, strings.Join(repairs, " "), c.text)
	}
}

func TestLenientNeverGuesses(t *testing.T) {
	for code, texts := range refused {
		for _, text := range texts {
			if _, _, fault := args.Lenient(text, true); assert.NotNil(t, fault, text) {
				assert.Equal(t, code, fault.Code, text)
			}
		}
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	const text = `{"a": [true, null, -1.5e+3, {"é\n": "\ud83d\ude00"}], "b": false}`
	for i := 1; i < len(text); i++ {
		if _, _, fault := args.Lenient(text[:i], false); assert.NotNil(t, fault, text[:i]) {
			assert.Equal(t, code.TruncatedArguments, fault.Code, text[:i])
		}
	}
}

func TestHintNamesThePath(t *testing.T) {
	_, _, fault := args.Lenient(`{"a":[0,{"b":"secret","b":"secret"}]}`, false)
	assert.Equal(t, &args.Fault{Code: code.InvalidJSONArguments, Hint: "/a/1/b: the key appears twice"}, fault)
}

func seed(f *testing.F) {
	for text := range canonical {
		f.Add(text)
	}
	for _, c := range repaired {
		f.Add(c.text)
	}
	for _, texts := range refused {
		for _, text := range texts {
			f.Add(text)
		}
	}
}
