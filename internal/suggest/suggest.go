// Package suggest finds the word that a person probably meant.
package suggest

import (
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxBytes is the longest word worth a guess. It bounds the work.
const maxBytes = 256

var plain = strings.NewReplacer("_", "", "-", "", " ", "")

// Closest returns the known word that is nearest to word, if one is near
// enough to be a slip. Letter case and separators do not count, and the first
// of equally near words wins.
func Closest(word string, known []string) (string, bool) {
	if len(word) > maxBytes {
		return "", false
	}
	word = plain.Replace(strings.ToLower(word))
	length := utf8.RuneCountInString(word)
	best, least := "", min(max(length/3, 2), length/2)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(candidate))); d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}
