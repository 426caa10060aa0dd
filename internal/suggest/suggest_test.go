package suggest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClosest(t *testing.T) {
	known := []string{"to", "ttl", "tools", "roles", "even_if_untrusted"}
	for word, want := range map[string]string{
		"tolos": "tools", "tool": "tools", "TTL": "ttl", "EvenIfUntrusted": "even_if_untrusted", "role": "roles",
		"": "", "x": "", "decision": "", strings.Repeat("tools", 1000): "",
	} {
		assert.Equal(t, want, closest(word, known), word)
	}
}
