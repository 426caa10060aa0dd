// Package postgres is a durable store.Store in PostgreSQL, which any number
// of replicas can share.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgate/toolgate/internal/sqlstore"
	"github.com/toolgate/toolgate/store"
)

// A Store is a store.Store in PostgreSQL. Each call is one round trip.
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	timeout  time.Duration

	// Set once a connection's default isolation is found not to be READ
	// COMMITTED. Until then, commits save the cost of BEGIN and COMMIT.
	needsBegin atomic.Bool
}

var _ store.Store = (*Store)(nil)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	raw := make([][]byte, len(keys))
	for i, key := range keys {
		raw[i] = []byte(key)
	}
	found, err := s.read(ctx, "SELECT key, version, value FROM toolgate_get($1::bytea[])", raw)
	if err != nil {
		return nil, fmt.Errorf("postgres: read: %w", err)
	}
	byKey := make(map[string]store.Record, len(found))
	for _, r := range found {
		byKey[r.Key] = r
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = byKey[key]
		records[i].Key = key
	}
	return records, nil
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	from, to := sqlstore.Range(prefix, after)
	records, err := s.read(ctx, "SELECT key, version, value FROM toolgate_list($1::bytea, $2::bytea, $3::bigint)", from, to, max(limit, 0))
	if err != nil {
		return nil, fmt.Errorf("postgres: list: %w", err)
	}
	return records, nil
}

func (s *Store) read(ctx context.Context, query string, args ...any) (records []store.Record, err error) {
	err = s.call(ctx, repeatable, func(ctx context.Context, conn *pgx.Conn) error {
		rows, err := conn.Query(ctx, query, args...)
		if err != nil {
			return err
		}
		records, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (r store.Record, err error) {
			var key []byte
			err = row.Scan(&key, (*int64)(&r.Version), &r.Value)
			r.Key = string(key)
			return r, err
		})
		return err
	})
	return records, err
}

const (
	begin  = "BEGIN ISOLATION LEVEL READ COMMITTED"
	commit = "SELECT toolgate_commit($1::integer[], $2::bytea[], $3::bigint[], $4::bytea[], $5::bytea[], $6::bytea[], $7::bigint)"

	deadlockDetected = "40P01"
)

// Commit implements store.Store. It returns once the server has flushed the
// batch, even where synchronous_commit is off.
func (s *Store) Commit(ctx context.Context, ops ...store.Op) (store.Version, error) {
	version := store.NewVersion()
	args := commitArgs(ops, version)
	var applied *bool
	err := s.call(ctx, once, func(ctx context.Context, conn *pgx.Conn) error {
		if !s.needsBegin.Load() {
			if err := conn.QueryRow(ctx, commit, args...).Scan(&applied); err != nil || applied != nil {
				return err
			}
			s.needsBegin.Store(true)
		}
		// Sent together, so that no lock is held while the network is crossed.
		var batch pgx.Batch
		batch.Queue(begin)
		batch.Queue(commit, args...).QueryRow(func(row pgx.Row) error { return row.Scan(&applied) })
		batch.Queue("COMMIT")
		return conn.SendBatch(ctx, &batch).Close()
	})
	// Commits cannot deadlock each other, but one can with a transaction from outside.
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == deadlockDetected || err == nil && !*applied {
		return store.Absent, store.ErrConflict
	}
	if err != nil {
		return store.Absent, fmt.Errorf("postgres: commit: %w", err)
	}
	return version, nil
}

// commitArgs returns the arguments of toolgate_commit, where an empty list is NULL.
func commitArgs(ops []store.Op, version store.Version) []any {
	var checkKeys, deleteKeys, putKeys, putValues [][]byte
	var checkVersions []int64
	for _, op := range ops {
		key := []byte(op.Key)
		if op.Version != store.Any {
			checkKeys, checkVersions = append(checkKeys, key), append(checkVersions, int64(op.Version))
		}
		switch op.Action {
		case store.Put:
			putKeys, putValues = append(putKeys, key), append(putValues, sqlstore.Blob(op.Value))
		case store.Delete:
			deleteKeys = append(deleteKeys, key)
		case store.Check:
		}
	}
	return []any{locksFor(ops), checkKeys, checkVersions, deleteKeys, putKeys, putValues, int64(version)}
}

// Whether a request may be sent again when its first fate is unknown.
const (
	repeatable = true
	once       = false
)

// call runs request on a connection, within the timeout.
func (s *Store) call(parent context.Context, repeat bool, request func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(parent, s.timeout)
	defer cancel()
	broken, err := s.try(ctx, request)
	if broken && ctx.Err() == nil {
		// The server has probably restarted, and the idle connections are dead too.
		s.pool.Reset()
		if repeat {
			_, err = s.try(ctx, request)
		}
	}
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case parent.Err() != nil:
		return parent.Err()
	}
	return fmt.Errorf("no answer from the server within %v: %w", s.timeout, ctx.Err())
}

func (s *Store) try(ctx context.Context, request func(context.Context, *pgx.Conn) error) (broken bool, err error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	err = request(ctx, conn.Conn())
	return err != nil && conn.Conn().IsClosed(), err
}
