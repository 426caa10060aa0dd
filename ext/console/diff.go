package console

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/visible"
)

// A diff past either of these is shown as plain text, still whole.
const maxDiffLines, maxDiffMarks = 20_000, 20_000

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
	Spans      []span
}

func changeOf(p toolgate.Preview) *change {
	if p.Before == "" && p.After == "" && p.Diff == "" {
		return nil
	}
	c := &change{Same: p.Before == p.After && p.Before != ""}
	if tall := max(lines(p.Before), lines(p.After)) > 4; !c.Same && (tall || long(p.Before) || long(p.After)) {
		c.Diffs = append(c.Diffs, diffOf(strings.TrimPrefix(udiff.Unified("a", "b", p.Before, p.After), "--- a\n+++ b\n")))
	} else {
		c.Before, c.After = p.Before, p.After
	}
	if p.Diff != "" {
		c.Diffs = append(c.Diffs, diffOf(p.Diff))
	}
	return c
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
			line.Spans = spans(text)
			d.Lines = append(d.Lines, line)
		}
	}
	return d
}

// namesFiles tells a file's header from a removed line that starts with two dashes.
func namesFiles(lines []string) bool {
	return len(lines) > 2 && strings.HasPrefix(lines[0], "--- ") && strings.HasPrefix(lines[1], "+++ ") && strings.HasPrefix(lines[2], "@@")
}
