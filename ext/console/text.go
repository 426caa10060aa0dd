package console

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/toolgate/toolgate/internal/visible"
)

const (
	briefRunes = 160
	// Text past either of these gets a box of its own, so that it cannot push the rest out of sight.
	longBytes, longLines = 1200, 12
	// Past this many, hidden characters are still spelled out, but get no element each.
	maxMarks = 200
)

// A span is a run of text that is safe to judge. A Hidden one spells out
// characters that would not have shown.
type span struct {
	Text   string
	Hidden bool
}

var spelled = regexp.MustCompile(`(?:⟨(?:U\+|0x)[0-9A-F]+⟩)+`)

// spans splits the output of package visible.
func spans(shown string) (all []span) {
	done := 0
	for _, at := range spelled.FindAllStringIndex(shown, maxMarks) {
		all = append(all, span{Text: shown[done:at[0]]}, span{Text: shown[at[0]:at[1]], Hidden: true})
		done = at[1]
	}
	return append(all, span{Text: shown[done:]})
}

// A phrase is text for a heading or a list: one line, and how much of it is left out.
type phrase struct {
	Spans []span
	More  int
}

func brief(s string) phrase {
	runes := 0
	for i := range s {
		if runes++; runes > briefRunes {
			return phrase{spans(visible.Line(s[:i])), utf8.RuneCountInString(s[i:])}
		}
	}
	return phrase{Spans: spans(visible.Line(s))}
}

// A passage is text with nothing left out. A long one states its Size.
type passage struct {
	Spans []span
	Size  string
}

func whole(s string) passage {
	p := passage{Spans: spans(visible.Text(s))}
	if long(s) {
		p.Size = count(utf8.RuneCountInString(s), "character") + " in " + count(lines(s), "line")
	}
	return p
}

func long(s string) bool { return len(s) > longBytes || lines(s) > longLines }

func lines(s string) int { return strings.Count(strings.TrimSuffix(s, "\n"), "\n") + 1 }
