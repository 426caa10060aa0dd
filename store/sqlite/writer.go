package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	"github.com/toolgate/toolgate/internal/sqlstore"
	"github.com/toolgate/toolgate/store"
)

// A writer is the connection that commits. It runs its own transactions, as a
// sql.Tx would start a goroutine for each, and another for each query in it.
type writer struct {
	conn     *sql.Conn
	prepared []*sql.Stmt

	begin, commit, rollback, get, version, put, replace, remove *sql.Stmt
}

func newWriter(ctx context.Context, db *sql.DB) (*writer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{conn: conn}
	for stmt, query := range map[**sql.Stmt]string{
		&w.begin:    "BEGIN IMMEDIATE",
		&w.commit:   "COMMIT",
		&w.rollback: "ROLLBACK",
		&w.get:      getQuery(),
		&w.version:  "SELECT version FROM records WHERE key = ?",
		&w.replace:  "UPDATE records SET version = ?, value = ? WHERE key = ? AND version = ?",
		&w.remove:   "DELETE FROM records WHERE key = ?",
		&w.put: `INSERT INTO records (key, version, value) VALUES (?, ?, ?)
			ON CONFLICT (key) DO UPDATE SET version = excluded.version, value = excluded.value`,
	} {
		if *stmt, err = conn.PrepareContext(ctx, query); err != nil {
			w.close()
			return nil, err
		}
		w.prepared = append(w.prepared, *stmt)
	}
	return w, nil
}

func (w *writer) close() {
	for _, stmt := range w.prepared {
		stmt.Close()
	}
	w.conn.Close()
}

// run commits ops in one transaction.
func (w *writer) run(ctx context.Context, ops []store.Op, version store.Version) error {
	_, err := w.begin.Exec()
	for i := 0; i < len(ops) && err == nil; i++ {
		if err = ctx.Err(); err == nil {
			err = w.apply(ops[i], version)
		}
	}
	if err == nil {
		_, err = w.commit.Exec()
	}
	if err != nil {
		_, _ = w.rollback.Exec() // fails if SQLite has rolled back already
	}
	return err
}

func (w *writer) apply(op store.Op, version store.Version) (err error) {
	key := []byte(op.Key)
	if op.Action == store.Put && op.Version > store.Absent { // every session's head: one statement, not two
		result, err := w.replace.Exec(int64(version), sqlstore.Blob(op.Value), key, int64(op.Version))
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); n == 0 {
			return cmp.Or(err, store.ErrConflict)
		}
		return nil
	}
	if op.Version != store.Any {
		current := store.Absent
		if err := w.version.QueryRow(key).Scan((*int64)(&current)); err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if !op.Matches(current) {
			return store.ErrConflict
		}
	}
	switch op.Action {
	case store.Put:
		_, err = w.put.Exec(key, int64(version), sqlstore.Blob(op.Value))
	case store.Delete:
		_, err = w.remove.Exec(key)
	case store.Check:
	}
	return err
}
