package postgres

import (
	"cmp"
	"context"
	_ "embed" // for the migrations
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgate/toolgate/internal/sqlstore"
)

// Config configures New.
type Config struct {
	// Pool is the host's own pool, and stays the host's to close. All its
	// connections must have the same search_path.
	Pool *pgxpool.Pool

	// Timeout bounds each call, from waiting for a connection to the server's
	// answer, so that a hung server cannot hang the gate. The default is 15
	// seconds.
	Timeout time.Duration
}

const defaultTimeout = 15 * time.Second

// Open connects to dsn, a URL or keyword/value string as pgxpool reads it,
// and is otherwise New with a pool of its own.
func Open(ctx context.Context, dsn string) (*Store, error) {
	config, err := parse(dsn)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	// An attempt to connect outlives the call that began it, and fills a place in the pool.
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, defaultTimeout)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	s, err := New(ctx, Config{Pool: pool})
	if err != nil {
		go pool.Close() // it would wait for a hung server, past the end of ctx
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

// New returns a Store on the host's pool. It creates toolgate's tables in the
// first schema of the search_path, or brings them up to date; replicas may do
// so at the same time. Tables that a newer release has written are refused.
func New(ctx context.Context, c Config) (*Store, error) {
	if c.Pool == nil {
		return nil, errors.New("postgres: set Config.Pool, or use Open")
	}
	if c.Timeout < 0 {
		return nil, errors.New("postgres: Config.Timeout is negative: leave it zero for the default")
	}
	s := &Store{pool: c.Pool, timeout: cmp.Or(c.Timeout, defaultTimeout)}
	err := s.call(ctx, repeatable, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return migrate(ctx, tx) })
	})
	if err != nil {
		return nil, fmt.Errorf("postgres: open: %w", err)
	}
	return s, nil
}

// Close closes the connections that Open made. It leaves a host's pool open.
func (s *Store) Close() error {
	if s.ownsPool {
		s.pool.Close()
	}
	return nil
}

// parse never quotes dsn: in a malformed one, nobody can tell which part is the password.
func parse(dsn string) (*pgxpool.Config, error) {
	if dsn = strings.TrimSpace(dsn); dsn == "" {
		return nil, errors.New(`the address is empty: give one, or "postgres://" to use the PG* environment variables`)
	}
	config, err := pgxpool.ParseConfig(dsn)
	if file, ok := errors.AsType[*fs.PathError](err); ok && !holdsPassword(file.Path) {
		return nil, fmt.Errorf("a file that the address names cannot be read: %w", file)
	}
	if err != nil || spillsPassword(dsn, config) {
		return nil, errors.New("the address is malformed: write postgres://user:password@host:port/database, " +
			"percent-encode any @ / ? # % in the password, and give each option, such as user or sslmode, a valid value")
	}
	return config, nil
}

// holdsPassword finds a password in the value of another setting, as after
// "user= password=x", or with semicolons for spaces.
var holdsPassword = regexp.MustCompile(`(?i)(^|[^.\w])(password|sslpassword|pwd)\s*=|://.*:.*@`).MatchString

// spillsPassword reports whether a slip in the address has made a password
// part of a setting, host, user or database, which errors do quote.
func spillsPassword(dsn string, config *pgxpool.Config) bool {
	c := config.ConnConfig
	quoted := []string{c.Host, c.User, c.Database}
	for _, fallback := range c.Fallbacks {
		quoted = append(quoted, fallback.Host)
	}
	for name, value := range c.RuntimeParams {
		if strings.ContainsAny(name, "@:/ ") {
			return true
		}
		quoted = append(quoted, value)
	}
	if slices.ContainsFunc(quoted, holdsPassword) {
		return true
	}
	scheme, rest, _ := strings.Cut(dsn, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return false
	}
	rest, _, _ = strings.Cut(rest, "?")
	authority, path, _ := strings.Cut(rest, "/")
	return strings.Count(authority, "@") > 1 || strings.Contains(path, "@")
}

//go:embed format1.sql
var format1 string

// migrations[i] leads from format i to format i+1. A released one never changes.
var migrations = []string{format1}

// migrationLock is the advisory lock that replicas take turns at. It spells "toolgate".
const migrationLock int64 = 0x746f6f6c67617465

// migrate changes nothing in a database that is up to date, so a role without
// the right to create can open one.
func migrate(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1::bigint)", migrationLock); err != nil {
		return err
	}
	var standby, noSchema, exists bool
	err := tx.QueryRow(ctx, `SELECT pg_is_in_recovery(), current_schema() IS NULL, EXISTS (
		SELECT FROM pg_tables WHERE tablename = 'toolgate_format' AND schemaname = ANY (current_schemas(false)))`,
	).Scan(&standby, &noSchema, &exists)
	var format int
	switch {
	case err != nil:
		return err
	case standby:
		return errors.New("the server is a standby: connect to the primary, or add target_session_attrs=read-write")
	case noSchema:
		return errors.New("the search_path names no schema that this role can use: create it, and grant USAGE on it")
	case exists:
		if err := tx.QueryRow(ctx, "SELECT version FROM toolgate_format").Scan(&format); err != nil {
			return fmt.Errorf("read toolgate_format: %w", err)
		}
	}
	steps, err := sqlstore.Pending(migrations, format)
	if err != nil {
		return err
	}
	for _, step := range steps {
		format++
		if _, err := tx.Exec(ctx, fmt.Sprintf("%s; UPDATE toolgate_format SET version = %d", step, format)); err != nil {
			return fmt.Errorf("migrate to format %d: %w", format, err)
		}
	}
	return nil
}
