package shape

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Masker hides known secrets in a text, also where it quotes them as Go, JSON,
// a shell or a URL does, or spreads them over the lines of a diff. A very short
// one is left alone: the mask would stand for every such letter or digit.
func Masker(secrets []string) *strings.Replacer {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < 4 {
			continue
		}
		asJSON, _ := json.Marshal(secret) // a string always marshals
		asGo := strconv.Quote(secret)
		forms = append(forms, secret, string(asJSON[1:len(asJSON)-1]), asGo[1:len(asGo)-1],
			strings.ReplaceAll(secret, "'", `'\''`), url.QueryEscape(secret), url.PathEscape(secret), url.UserPassword("", secret).String()[1:],
			strings.ReplaceAll(strings.TrimSuffix(secret, "\n"), "\n", "\n+"))
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) }) // one may begin another
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, Mask)
	}
	return strings.NewReplacer(pairs...)
}
