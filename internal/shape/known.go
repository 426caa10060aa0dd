package shape

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// shortestKnown is the least that is masked. For less, the mask would stand for
// every such letter or digit.
const shortestKnown = 4

// Masker hides known secrets in a text, also where it quotes them as Go, JSON,
// a shell or a URL does, or adds them whole in a diff.
func Masker(secrets []string) *strings.Replacer {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < shortestKnown {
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

// MaskDiff hides known secrets in a unified diff, which may keep some lines of
// one, add or remove others, and leave out the rest.
func MaskDiff(diff string, secrets []string) string {
	parts := slices.Clone(secrets)
	var inner []string
	for _, secret := range secrets {
		lines := strings.Split(strings.TrimSpace(secret), "\n")
		for i, line := range lines {
			if line = strings.TrimSpace(line); i == 0 || i == len(lines)-1 {
				parts = append(parts, line) // it may share its line with other text
			} else if len(line) >= shortestKnown {
				inner = append(inner, line)
			}
		}
	}
	mask, hidden := Masker(parts), map[string]bool{}
	for _, line := range inner {
		hidden[mask.Replace(line)] = true
	}
	var masked strings.Builder
	for line := range strings.Lines(mask.Replace(diff)) {
		if text := strings.TrimSpace(line[1:]); hidden[text] {
			line = line[:1] + strings.Replace(line[1:], text, Mask, 1)
		}
		masked.WriteString(line)
	}
	return masked.String()
}
