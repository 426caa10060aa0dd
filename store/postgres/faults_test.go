package postgres_test

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/internal/pgtest"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/store/postgres"
)

func put(key string) store.Op { return store.Op{Action: store.Put, Key: key, Version: store.Any} }

// A network counts what a pool sends, and can lose it.
type network struct {
	writes atomic.Int32
	hung   atomic.Bool
}

type link struct {
	net.Conn
	*network
}

func (l link) Write(p []byte) (int, error) {
	l.writes.Add(1)
	if l.hung.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

func (n *network) open(t *testing.T, timeout time.Duration) *postgres.Store {
	config := newPool(t, pgtest.DSN(t)).Config()
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, kind, address string) (net.Conn, error) {
		conn, err := dial(ctx, kind, address)
		if err == nil {
			context.AfterFunc(t.Context(), func() { conn.Close() })
		}
		return link{conn, n}, err
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	s, err := postgres.New(t.Context(), postgres.Config{Pool: poolOf(t, config), Timeout: timeout})
	require.NoError(t, err)
	return s
}

func calls(ctx context.Context, s store.Store) []error {
	_, get := s.Get(ctx, "a", "b")
	_, list := s.List(ctx, "", "", 5)
	_, commit := s.Commit(ctx, put("a"), store.Op{Action: store.Check, Key: "b"})
	return []error{get, list, commit}
}

var noErrors = make([]error, 3)

func TestOneRoundTripPerCall(t *testing.T) {
	var n network
	s := n.open(t, 0)
	require.Equal(t, noErrors, calls(t.Context(), s)) // prepares the statements
	n.writes.Store(0)
	require.Equal(t, noErrors, calls(t.Context(), s))
	assert.EqualValues(t, 3, n.writes.Load())
}

func TestHungServer(t *testing.T) {
	var n network
	s := n.open(t, time.Second)
	n.hung.Store(true)
	_, err := s.Commit(t.Context(), put("k"))
	assert.ErrorContains(t, err, "no answer from the server within 1s")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	n.hung.Store(false)
	assert.Equal(t, noErrors, calls(t.Context(), s))
}

// To a client, a restart is the end of all its connections.
func TestRecoversFromLostConnections(t *testing.T) {
	dsn := pgtest.DSN(t)
	name := "lost" + strconv.FormatInt(int64(store.NewVersion()), 10)
	pool := newPool(t, pgtest.With(dsn, "application_name", name))
	s, err := postgres.New(t.Context(), postgres.Config{Pool: pool})
	require.NoError(t, err)
	loseAll := func() {
		var held []*pgxpool.Conn
		for range 3 {
			conn, err := pool.Acquire(t.Context())
			require.NoError(t, err)
			held = append(held, conn)
		}
		for _, conn := range held {
			conn.Release()
		}
		pgtest.Exec(t, dsn, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE application_name = '"+name+"'")
	}

	loseAll()
	assert.Equal(t, noErrors, calls(t.Context(), s), "a read is tried again")

	loseAll()
	_, err = s.Commit(t.Context(), put("k"))
	assert.NotErrorIs(t, err, store.ErrConflict)
	_, err = s.Commit(t.Context(), put("k"))
	assert.NoError(t, err, "at most one commit fails")
}

func TestCommitsAreSynchronous(t *testing.T) {
	dsn := pgtest.DSN(t)
	s := open(t, pgtest.With(dsn, "synchronous_commit", "off"))
	// A deferred trigger runs as the transaction commits.
	pgtest.Exec(t, dsn, `
		CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS
			$$ BEGIN RAISE 'synchronous_commit is %', current_setting('synchronous_commit'); END $$;
		CREATE CONSTRAINT TRIGGER tell AFTER INSERT ON toolgate_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tell()`)
	_, err := s.Commit(t.Context(), put("k"))
	assert.ErrorContains(t, err, "synchronous_commit is on")
}

// One commit is held up after its check of "halts". Others that check that
// key pass it, and one that writes the key waits.
func TestChecksShareAKey(t *testing.T) {
	for _, exists := range []bool{false, true} {
		ctx, dsn := t.Context(), pgtest.DSN(t)
		s, outside := open(t, dsn), newPool(t, dsn)
		halts := store.Op{Action: store.Check, Key: "halts"}
		if exists {
			var err error
			halts.Version, err = s.Commit(ctx, put("halts"))
			require.NoError(t, err)
		}
		obstacle, err := outside.Begin(ctx)
		require.NoError(t, err)
		defer obstacle.Rollback(ctx) //nolint:errcheck // only matters if the test has failed
		_, err = obstacle.Exec(ctx, "INSERT INTO toolgate_records (key, version, value) VALUES ('slow', 1, '')")
		require.NoError(t, err)

		done := make(chan error, 2)
		startBlocked := func(blocker uint32, ops ...store.Op) (pid uint32) {
			go func() {
				_, err := s.Commit(ctx, ops...)
				done <- err
			}()
			require.Eventually(t, func() bool {
				return outside.QueryRow(ctx, "SELECT pid FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", blocker).Scan(&pid) == nil
			}, 10*time.Second, 5*time.Millisecond)
			return pid
		}
		slow := startBlocked(obstacle.Conn().PgConn().PID(), halts, put("slow"))
		_, err = s.Commit(ctx, halts, put("quick"))
		require.NoError(t, err)
		startBlocked(slow, put("halts"))

		require.NoError(t, obstacle.Rollback(ctx))
		assert.NoError(t, <-done)
		assert.NoError(t, <-done)
	}
}
