package sqlite

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/sqlstore/sqlbench"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/store/storetest"
)

func newPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "gate.db") }

func open(tb testing.TB, path string) *Store {
	tb.Helper()
	s, err := Open(tb.Context(), path)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, s.Close()) })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPath(t)) })
}

func BenchmarkWaivedWrite(b *testing.B) {
	s := open(b, newPath(b))
	_, err := s.db.Exec("CREATE TABLE bare (id INTEGER PRIMARY KEY, value BLOB)")
	require.NoError(b, err)
	insert, err := s.db.Prepare("INSERT INTO bare (value) VALUES (?)")
	require.NoError(b, err)
	sqlbench.WaivedWrite(b, s, func(value []byte) error {
		_, err := insert.Exec(value)
		return err
	})
}

func BenchmarkList(b *testing.B) { sqlbench.List(b, open(b, newPath(b))) }
