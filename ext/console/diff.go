package console

import (
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/visible"
)

// A diff past either of these is shown as plain text, still whole.
const maxDiffLines, maxDiffMarks = 20_000, 20_000

// maxRounds bounds the work of compare. Each round finds about 50 changed lines.
const maxRounds = 20

// A change is what a Preview says will be different.
type change struct {
	Before, After string // if they are short enough to compare by eye
	Same          bool
	Diffs         []diff
}

type diff struct {
	Added, Removed int
	Lines          []diffLine
	Long           bool
	Plain          string // in place of Lines
}

type diffLine struct {
	Kind, Sign string
	Pieces     [][]span
}

func changeOf(p toolgate.Preview) *change {
	if p.Before == "" && p.After == "" && p.Diff == "" {
		return nil
	}
	c := &change{Same: p.Before == p.After && p.Before != ""}
	if tall := max(lines(p.Before), lines(p.After)) > 4; !c.Same && (tall || long(p.Before) || long(p.After)) {
		c.Diffs = append(c.Diffs, diffOf(compare(p.Before, p.After)))
	} else {
		c.Before, c.After = p.Before, p.After
	}
	if p.Diff != "" {
		c.Diffs = append(c.Diffs, diffOf(p.Diff))
	}
	return c
}

// compare returns a unified diff without file names. After some dozens of
// edits, udiff takes the rest for one, which would bury the others among
// unchanged lines. So the largest edit is diffed again, while that helps.
func compare(before, after string) string {
	edits := udiff.Lines(before, after)
	for round := 0; round < maxRounds && len(edits) > 1; round++ {
		largest := slices.MaxFunc(edits, func(a, b udiff.Edit) int { return (a.End - a.Start) - (b.End - b.Start) })
		finer := udiff.Lines(before[largest.Start:largest.End], largest.New)
		if len(finer) < 2 {
			break
		}
		for i := range finer {
			finer[i].Start += largest.Start
			finer[i].End += largest.Start
		}
		at := slices.Index(edits, largest)
		edits = slices.Replace(edits, at, at+1, finer...)
	}
	unified, err := udiff.ToUnified("a", "b", before, edits, udiff.DefaultContextLines)
	if err != nil {
		panic(err) // the edits are udiff's own, and do not overlap
	}
	return strings.TrimPrefix(unified, "--- a\n+++ b\n")
}

// diffOf colours a unified diff. It drops no line, whatever the line holds.
func diffOf(unified string) diff {
	shown := visible.Text(unified)
	all := strings.Split(strings.TrimSuffix(shown, "\n"), "\n")
	d := diff{Long: len(all) > 40 || len(shown) > 4*longBytes}
	if len(all) > maxDiffLines || strings.Count(shown, "⟨") > maxDiffMarks {
		d.Plain = unified
	}
	for i, text := range all {
		var line diffLine
		switch {
		case strings.HasPrefix(text, "@@"), namesFiles(all[i:]), i > 0 && namesFiles(all[i-1:]):
			line.Kind = "hunk"
		case strings.HasPrefix(text, "+"):
			line.Kind, line.Sign, text = "added", "+", text[1:]
			d.Added++
		case strings.HasPrefix(text, "-"):
			line.Kind, line.Sign, text = "removed", "-", text[1:]
			d.Removed++
		default:
			line.Kind, text = "kept", strings.TrimPrefix(text, " ")
		}
		if d.Plain == "" {
			line.Pieces = pieces(text)
			d.Lines = append(d.Lines, line)
		}
	}
	return d
}

// namesFiles tells a file's header from a removed line that starts with two dashes.
func namesFiles(lines []string) bool {
	return len(lines) > 2 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ") && strings.HasPrefix(lines[2], "@@")
}
