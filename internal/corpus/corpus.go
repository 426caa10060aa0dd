// Package corpus gives tests and benchmarks the public data sets, which are
// not part of the repository. They are found through TOOLGATE_CORPUS.
package corpus

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Path returns where the named data is, or skips the test if there is none.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	dir := os.Getenv("TOOLGATE_CORPUS")
	if dir == "" {
		tb.Skip("TOOLGATE_CORPUS is not set")
	}
	return filepath.Join(dir, name)
}

// Lines decodes each line of the named gzipped JSON Lines file.
func Lines[T any](tb testing.TB, name string) []T {
	tb.Helper()
	f, err := os.Open(Path(tb, name))
	require.NoError(tb, err)
	defer f.Close()
	text, err := gzip.NewReader(f)
	require.NoError(tb, err)

	var lines []T
	for dec := json.NewDecoder(text); dec.More(); {
		var line T
		require.NoError(tb, dec.Decode(&line))
		lines = append(lines, line)
	}
	return lines
}

// A Tool is a recorded function definition.
type Tool struct {
	Name       string
	Parameters json.RawMessage
}

// ValidName returns the name without the dots that providers refuse.
func (t Tool) ValidName() string { return strings.ReplaceAll(t.Name, ".", "_") }

// A Call is a line of calls.jsonl.gz.
type Call struct {
	Tool      Tool
	Arguments string
	Valid     bool
}
