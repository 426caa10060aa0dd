package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/toolgate/toolgate/internal/seeded"
	"github.com/toolgate/toolgate/internal/visible"
)

func TestPiecesLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text, shown strings.Builder
		for range 4 {
			unit := rapid.SampledFrom([]string{"a", " ", "\n", "é", "漢", "😀", "\u202E", "\x80", "⟨U+20"}).Draw(t, "unit")
			text.WriteString(strings.Repeat(unit, rapid.IntRange(0, 2*pieceBytes).Draw(t, "times")))
		}
		for _, piece := range pieces(text.String()) {
			for _, s := range piece {
				shown.WriteString(s.Text)
			}
		}
		require.Equal(t, visible.Text(text.String()), shown.String())
	})
}

func TestCompareLeadsFromBeforeToAfter(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n", "c\n", "d\n", "e\n"}), 300, 400),
		func(lines []string) string { return strings.Join(lines, "") })
	rapid.Check(t, func(t *rapid.T) {
		before, after := text.Draw(t, "before"), text.Draw(t, "after")
		old, done := strings.SplitAfter(before, "\n"), 0
		var got []string
		for line := range strings.Lines(compare(before, after)) {
			var from int
			if _, err := fmt.Sscanf(line, "@@ -%d", &from); err == nil {
				got, done = append(got, old[done:from-1]...), from-1
				continue
			}
			if line[0] != '-' {
				got = append(got, line[1:])
			}
			if line[0] != '+' {
				require.Equal(t, old[done], line[1:])
				done++
			}
		}
		require.Equal(t, after, strings.Join(append(got, old[done:]...), ""))
	})
}
