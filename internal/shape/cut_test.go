package shape_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/shape"
)

func TestCutKeepsStructureAndStatesTheSize(t *testing.T) {
	long := strings.Repeat("a", 100_000)
	wide := map[string]int{}
	for i := range 50_000 {
		wide[fmt.Sprintf("k%05d", i)] = 7
	}
	const cut = `…\[toolgate: cut from `
	for name, tc := range map[string]struct {
		v    any
		want string
	}{
		"text":    {long, `"a+` + cut + `100000 bytes\]"`},
		"escapes": {strings.Repeat("\x01\"😀", 9000), `"(\\u0001|\\"|😀)+` + cut + `54000 bytes\]"`},
		"list":    {slices.Repeat([]int{12345}, 9000), `\[(12345,)+"` + cut + `9000 items\]"\]`},
		"members": {wide, `\{("k\d+":7,)+"` + cut + `50000 members\]":null\}`},
		"number":  {[]json.Number{json.Number(strings.Repeat("9", 5000))}, `\["` + cut + `5000 bytes\]"\]`},
		"amounts": {strings.Repeat("1,234.56 ", 9000), `"(1,234\.56 ?)+` + cut + `81000 bytes\]"`},
		"status": {
			map[string]any{"err": long, "out": long, "status": 2},
			`\{"err":"a+` + cut + `100000 bytes\]","out":"a+` + cut + `100000 bytes\]","status":2\}`,
		},
		"cursor": {
			map[string]any{"items": make([]bool, 100_000), "next": "p2"},
			`\{"items":\[(false,)+"` + cut + `100000 items\]"\],"next":"p2"\}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := `^\{"ok":true,"result":` + tc.want + `\}$`
			for _, v := range []any{tc.v, json.RawMessage(marshal(t, tc.v))} {
				content := success(t, v, 2000)
				assert.Regexp(t, want, content)
				if name != "number" {
					assert.Greater(t, len(content), 1800, "the room is used")
				}
				for limit := 600; limit < 610; limit++ {
					assert.Regexp(t, want, shape.Shrink(content, limit))
				}
			}
		})
	}
}

func TestWhatJustFitsIsNotCut(t *testing.T) {
	text := strings.Repeat("a", 400)
	for _, v := range []any{text, []string{text}, map[string]string{"a": text + "\n"}} {
		want := wrapped(marshal(t, v))
		assert.Equal(t, want, success(t, v, len(want)))
		assert.Equal(t, want, shape.Shrink(want, len(want)))
		assert.True(t, shape.Marked(success(t, v, len(want)-1)))
	}
}

func TestLongBytesInAValueStayBase64(t *testing.T) {
	assert.Regexp(t, `"result":\["A+…\[toolgate: cut from 100000 bytes\]"\]`, success(t, [][]byte{make([]byte, 100_000)}, 0))
}

func TestDeepNestingIsCut(t *testing.T) {
	deep := json.RawMessage(strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000))
	assert.True(t, shape.Marked(success(t, deep, 1<<20)))
}

func TestHugeResultsDoNotMultiplyMemory(t *testing.T) {
	const size = 100 << 20
	raw := append(append(make([]byte, 0, size), '"'), strings.Repeat("x", size-2)...)
	raw = append(raw, '"')
	text := string(raw)
	type body string
	type row struct{ Text string }
	pages := map[int]string{}
	for i := range 10_000 {
		pages[i] = text[:size/10_000]
	}
	for _, v := range []any{
		text, raw, json.RawMessage(raw), row{text}, &struct{ B body }{body(text)}, struct{ B []byte }{raw},
		map[string]any{"raw": json.RawMessage(raw)}, map[string]int{text: 1}, []string{text, text},
		slices.Repeat([]row{{text[:1000]}}, size/1000), pages,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		content, err := shape.Success(v, shape.Options{})
		runtime.ReadMemStats(&after)
		require.NoError(t, err)
		requireSound(t, content, shape.DefaultLimit)
		assert.Contains(t, content, "…[toolgate: cut from 1", "%T", v)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/20), "%T", v)
	}
}
