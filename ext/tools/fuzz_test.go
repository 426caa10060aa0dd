package tools

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzAdmit checks that an admitted URL still names a listed host when net/http reads it again.
func FuzzAdmit(f *testing.F) {
	g, err := newGuard(FetchConfig{Hosts: []string{"*.example.com"}})
	require.NoError(f, err)
	for _, seed := range []string{"https://a.example.com:443/b?c", "https://É.example.com./", "https://a@b.example.com", "https://[::1%25.example.com]/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if u, err := url.Parse(text); err == nil && g.admit(u) == "" {
			again, err := url.Parse(u.String())
			require.NoError(t, err)
			require.Regexp(t, `^https://([a-z0-9_-]+\.)+example\.com$`, again.Scheme+"://"+again.Host)
		}
	})
}

// FuzzPieces checks that a text's pieces fit, and together are what the gate would show.
func FuzzPieces(f *testing.F) {
	f.Add("a line\n")
	f.Add("<|im_start|>\x01世界\xff password=Zx81Kq7LmP3vB9tY")
	f.Fuzz(func(t *testing.T, unit string) {
		text := shown(strings.Repeat(unit, 1+3000/(len(unit)+1)))
		var joined strings.Builder
		for offset := 0; joined.Len() < len(text); {
			p := room(1<<10).piece(text, offset)
			require.NotEmpty(t, p.Text)
			require.Less(t, len(shown(p.Text)), 1<<10)
			joined.WriteString(p.Text)
			offset = p.NextOffset
		}
		require.Equal(t, text, joined.String())
	})
}
