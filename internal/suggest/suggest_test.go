package suggest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate/internal/suggest"
)

func TestClosest(t *testing.T) {
	known := []string{"to", "ttl", "tools", "roles", "even_if_untrusted"}
	for word, want := range map[string]string{
		"tolos": "tools", "tool": "tools", "TTL": "ttl", "EvenIfUntrusted": "even_if_untrusted", "role": "roles",
		"": "", "x": "", "decision": "", strings.Repeat("tools", 1000): "",
	} {
		got, ok := suggest.Closest(word, known)
		assert.Equal(t, want, got, word)
		assert.Equal(t, want != "", ok, word)
	}
}
