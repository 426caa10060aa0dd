package tools

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Resolving a link reads the page's own address, which a redirect can make long.
func TestLinksCostNoMoreThanTheirPage(t *testing.T) {
	page := strings.Repeat("<a href=/>x</a>", 1000)
	links := func(path string) int {
		return strings.Count(pageText(page, &url.URL{Scheme: "https", Host: "example.com", Path: path}), "https://")
	}
	assert.Equal(t, 1000, links("/an/ordinary/path"))
	assert.Less(t, links(strings.Repeat("/a", 30_000)), 10)
}
