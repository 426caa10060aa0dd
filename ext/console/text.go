package console

import (
	"cmp"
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
	// Browsers take minutes to lay out a megabyte of mixed scripts as one block.
	pieceBytes = 4 << 10
)

// A span is a run of text that is safe to judge. A Hidden one spells out
// characters that would not have shown.
type span struct {
	Text   string
	Hidden bool
}

var spelled = regexp.MustCompile(`(?:⟨(?:U\+|0x)[0-9A-F]+⟩)+`)

// spans splits the output of package visible, with up to the given number of marks.
func spans(shown string, marks int) (all []span) {
	done := 0
	for _, at := range spelled.FindAllStringIndex(shown, marks) {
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
			return phrase{spans(visible.Line(s[:i]), maxMarks), utf8.RuneCountInString(s[i:])}
		}
	}
	return phrase{Spans: spans(visible.Line(s), maxMarks)}
}

// A passage is text with nothing left out. A long one states its Size.
type passage struct {
	Pieces [][]span
	Size   string
}

func whole(s string) passage {
	p := passage{Pieces: pieces(s)}
	if long(s) {
		p.Size = count(utf8.RuneCountInString(s), "character") + " in " + count(lines(s), "line")
	}
	return p
}

// pieces divides text into blocks, at the end of a line or a word where there is one.
func pieces(s string) (all [][]span) {
	for marks := maxMarks; s != ""; {
		end := len(s)
		if end > pieceBytes {
			for end = pieceBytes; end > pieceBytes-utf8.UTFMax && !utf8.RuneStart(s[end]); {
				end--
			}
			end = cmp.Or(strings.LastIndexByte(s[:end], '\n')+1, strings.LastIndexByte(s[:end], ' ')+1, end)
		}
		piece := spans(visible.Text(s[:end]), marks)
		all, s, marks = append(all, piece), s[end:], marks-len(piece)/2
	}
	return all
}

func long(s string) bool { return len(s) > longBytes || lines(s) > longLines }

func lines(s string) int { return strings.Count(strings.TrimSuffix(s, "\n"), "\n") + 1 }
