package args_test

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/internal/corpus"
	_ "github.com/toolgate/toolgate/internal/seeded"
)

var canonical = map[string]string{
	`{"abcdefghz":1,"é":2,"abcdefgha":3,"a\u0000":4,"a":5}`: `{"a":5,"a\u0000":4,"abcdefgha":3,"abcdefghz":1,"é":2}`,
	`{ "b" : [ 1 , { } ] , "a" : null }`:                    `{"a":null,"b":[1,{}]}`,
	`"\u0041\/<\u00e9\ud83d\ude00\u000a\u001F\""`:           `"A/<é😀\n\u001f\""`,
	`[3.0,3e0,30E-1,0.03e+2,1.50,-0,-0.0e7]`:                `[3,3,3,3,1.5,0,0]`,
	`[9007199254740995,1e24,12e-4,0e99999999999999999999]`:  `[9007199254740995,1000000000000000000000000,0.0012,0]`,
	`[10e307,-1.25e-300,5e-324]`:                            `[1e308,-1.25e-300,5e-324]`,
	"1" + strings.Repeat("0", 300):                          `1e300`,
}

func TestCanonical(t *testing.T) {
	for text, want := range canonical {
		v, fault := args.Strict(text, args.MaxDepth)
		require.Nil(t, fault, text)
		assert.Equal(t, want, args.Canonical(v))
	}
}

func deep(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }

func TestParseLimitsAndStrictness(t *testing.T) {
	parse(t, deep(args.MaxDepth))
	parse(t, `{"a":`+strings.Repeat("9", args.MaxDigits)+`}`)
	for code, texts := range map[string][]string{
		code.ArgumentsTooLarge: {
			deep(args.MaxDepth + 1), `{"a":` + strings.Repeat("9", args.MaxDigits+1) + `}`,
			`{"a":1e309}`, `{"a":1e-325}`, `{"a":1e99999999999999999999}`, `{"a":1e-99999999999999999999}`,
		},
		code.InvalidJSONArguments:  {`{"a":1,}`, `{'a':1}`, `{}{}`, "{\"a\":\"\n\"}", `{"a":True}`},
		code.TruncatedArguments:    {``, `{"a":"b"`},
		code.ArgumentsMustBeObject: {`null`, `[]`, `"{}"`},
	} {
		for _, text := range texts {
			_, err := args.Parse(text)
			assert.ErrorContains(t, err, code, text)
		}
	}
}

func TestEqualNumbersHaveOneText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,9}0{0,45})(\.0{0,45}[0-9]{1,9})?(e-?[0-9]{1,2})?`).Draw(t, "number")
		v, fault := args.Strict(text, 0)
		if fault != nil {
			t.Skip("too many digits")
		}
		want, _ := new(big.Rat).SetString(text)
		require.Equal(t, corpus.Exact(json.Number(text)), corpus.Exact(v))
		spelledOut, fault := args.Strict(want.FloatString(200), 0)
		require.Nil(t, fault)
		require.Equal(t, v, spelledOut)
	})
}

// FuzzStrict takes its verdicts from jsontext, and its values from encoding/json.
func FuzzStrict(f *testing.F) {
	seed(f)
	f.Fuzz(func(t *testing.T, text string) {
		v, fault := args.Strict(text, args.MaxDepth)
		if fault != nil && fault.Code == code.ArgumentsTooLarge {
			return
		}
		require.Equal(t, jsontext.Value(text).IsValid(), fault == nil, "%v", fault)
		if fault != nil {
			return
		}
		again, fault := args.Strict(args.Canonical(v), args.MaxDepth)
		require.Nil(t, fault)
		require.Equal(t, v, again)

		var want any
		dec := json.NewDecoder(strings.NewReader(text))
		dec.UseNumber()
		require.NoError(t, dec.Decode(&want))
		require.Equal(t, corpus.Exact(want), corpus.Exact(v))
	})
}
