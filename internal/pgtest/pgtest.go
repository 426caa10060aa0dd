// Package pgtest gives each test a PostgreSQL schema of its own.
package pgtest

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// DSN returns the address of a fresh, empty schema on the server that
// TOOLGATE_POSTGRES names, and drops the schema when the test ends. Without
// that variable it skips the test, or fails it if CI is set.
func DSN(tb testing.TB) string {
	tb.Helper()
	server := os.Getenv("TOOLGATE_POSTGRES")
	if server == "" {
		const fix = "no PostgreSQL: set TOOLGATE_POSTGRES to the address that `.ci/postgres start DIR` prints"
		if os.Getenv("CI") != "" {
			tb.Fatal(fix)
		}
		tb.Skip(fix)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	Exec(tb, server, "CREATE SCHEMA "+schema)
	tb.Cleanup(func() { Exec(tb, server, "DROP SCHEMA "+schema+" CASCADE") })
	return With(server, "search_path", schema)
}

// With returns dsn with one more setting, whose value must need no quoting.
func With(dsn, name, value string) string {
	separator := "?"
	if !strings.Contains(dsn, "://") {
		separator = " "
	} else if strings.Contains(dsn, "?") {
		separator = "&"
	}
	return dsn + separator + name + "=" + value
}

// Exec runs statements at dsn, on a connection of their own.
func Exec(tb testing.TB, dsn, statements string) {
	tb.Helper()
	// Not tb.Context, which has ended by the time cleanups run.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(tb.Context()), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		tb.Fatalf("pgtest: %v", err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, statements); err != nil {
		tb.Fatalf("pgtest: %s: %v", statements, err)
	}
}
