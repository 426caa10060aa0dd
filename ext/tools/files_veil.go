package tools

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/toolgate/toolgate/internal/shape"
)

const (
	// hole stands for a credential in a veiled text. No file holds one.
	hole = "\x00"
	// inert is what the gate puts into call markup. It hides nothing.
	inert = "[toolgate: inert]"
)

var unmark = strings.NewReplacer(shape.Mask, hole, inert, "")

// veil returns text with a hole for each credential, and for each of the gate's
// markers that it quotes. Edits are matched against this, so that none can
// touch a credential, or spell it out by whether it matches.
func veil(text string) string {
	return unmark.Replace(shown(strings.ReplaceAll(text, inert, shape.Mask)))
}

// applyVeiled moves sorted places from veiled to text, which it is the veil of,
// and applies them there. The result may differ from what the model expects
// only by what is in the holes: "password=" cannot become "pass=".
func applyVeiled(text, veiled string, places []udiff.Edit) (string, error) {
	expected, err := udiff.Apply(veiled, places)
	if err != nil {
		return "", explain("Two of the edits overlap. Join them into one.", err)
	}
	if veiled == text {
		return expected, nil
	}

	var offsets []*int
	for i := range places {
		offsets = append(offsets, &places[i].Start, &places[i].End)
	}
	from, at := 0, 0 // where a part starts in veiled, and in text
	for part := range strings.SplitSeq(veiled, hole) {
		if from+len(part) == len(veiled) {
			at = len(text) - len(part)
		} else {
			// A short part may be found too early, inside a credential. An edit there fails the check below.
			at += strings.Index(text[at:], part)
		}
		for ; len(offsets) > 0 && *offsets[0] <= from+len(part); offsets = offsets[1:] {
			*offsets[0] += at - from
		}
		from, at = from+len(part)+len(hole), at+len(part)
	}

	changed, err := udiff.Apply(text, places)
	if err != nil || veil(changed) != veil(expected) {
		return "", refuse("The change would reveal or alter text that is masked. Leave the name and signs around that as they are.")
	}
	return changed, nil
}
