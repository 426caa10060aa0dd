package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChat(t *testing.T) {
	t.Setenv("DEEPSEEK_API_KEY", "")
	for name, tc := range map[string]struct {
		typed      string
		asked, ran int
	}{
		"yes, then no":     {"milk\nY\nmilk\nn\n", 2, 1},
		"always":           {"milk\na\nmore milk\n", 1, 2},
		"no answer at all": {"milk\n", 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			require.NoError(t, chat(t.Context(), terminal{bufio.NewScanner(strings.NewReader(tc.typed)), &out}))
			assert.Equal(t, tc.asked, strings.Count(out.String(), `Run add_item {"item":"milk"}?`))
			assert.Equal(t, tc.ran, strings.Count(out.String(), "(add_item: ok)"))
			assert.Contains(t, out.String(), "As you wish.")
		})
	}
}
