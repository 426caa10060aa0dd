// Package suggest finds the word that a person probably meant.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

const (
	maxBytes  = 256 // of a word that is worth a guess; it bounds the work
	maxListed = 12
)

// Fix says what to write in place of a word that is not among the known ones.
func Fix(word string, known []string) string {
	switch meant := closest(word, known); {
	case meant != "":
		return fmt.Sprintf("did you mean %q?", meant)
	case len(known) == 0:
		return "there are none to choose from"
	case len(known) > maxListed:
		return fmt.Sprintf("use one of %s and %d more", strings.Join(known[:maxListed], ", "), len(known)-maxListed)
	}
	return "use one of " + strings.Join(known, ", ")
}

var plain = strings.NewReplacer("_", "", "-", "", " ", "")

// closest returns the known word that is nearest to word, if one is near
// enough to be a slip. Letter case and separators do not count, and the first
// of equally near words wins.
func closest(word string, known []string) string {
	if len(word) > maxBytes {
		return ""
	}
	word = plain.Replace(strings.ToLower(word))
	length := utf8.RuneCountInString(word)
	best, least := "", min(max(length/3, 2), length/2)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(candidate))); d < least {
			best, least = candidate, d
		}
	}
	return best
}
