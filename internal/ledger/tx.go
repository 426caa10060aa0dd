package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/store"
)

// A tx is an optimistic transaction: it reads through a cache, gathers its
// writes, and starts over if the commit conflicts. Its first error sticks and
// prevents the commit, so the code in between need not check for one.
//
// The cache outlives a commit, so a series of steps reads each record once.
type tx struct {
	ledger *Ledger
	ctx    context.Context
	now    time.Time
	rows   []store.Record // as the Store last had them
	ops    []store.Op
	err    error
}

const maxAttempts = 200

// run calls fn, again if need be, and commits what it wrote.
func (x *tx) run(ctx context.Context, fn func() error) error {
	if _, err := x.ledger.DigestKey(ctx); err != nil {
		return err
	}
	return x.retry(ctx, fn)
}

func (x *tx) retry(ctx context.Context, fn func() error) error {
	for attempt := range maxAttempts {
		x.ctx, x.now, x.ops, x.err = ctx, time.Now(), x.ops[:0], nil
		x.fail(fn())
		if x.err == nil {
			x.commit()
		}
		if x.err != nil {
			x.forget()
		}
		if !errors.Is(x.err, store.ErrConflict) {
			return x.err
		}
		if attempt > 1 {
			time.Sleep(rand.N(time.Duration(attempt) * 200 * time.Microsecond)) //nolint:gosec // jitter
		}
	}
	return fmt.Errorf("%w, %d times in a row", x.err, maxAttempts)
}

func (x *tx) commit() {
	if !slices.ContainsFunc(x.ops, func(op store.Op) bool { return op.Action != store.Check }) {
		return
	}
	version, err := x.ledger.Store.Commit(x.ctx, x.ops...)
	if err != nil {
		x.fail(err)
		return
	}
	for _, op := range x.ops {
		switch row := x.cached(op.Key); {
		case row == nil:
		case op.Action == store.Put:
			row.Value, row.Version = op.Value, version
		case op.Action == store.Delete:
			row.Value, row.Version = nil, store.Absent
		}
	}
}

func (x *tx) fail(err error) {
	if x.err == nil {
		x.err = err
	}
}

// forget empties the cache.
func (x *tx) forget() { x.rows = nil }

func (x *tx) cached(key string) *store.Record {
	for i := range x.rows {
		if x.rows[i].Key == key {
			return &x.rows[i]
		}
	}
	return nil
}

func (x *tx) staged(key string) *store.Op {
	for i := range x.ops {
		if x.ops[i].Key == key {
			return &x.ops[i]
		}
	}
	return nil
}

// fetch reads, in one snapshot, those of keys that are not cached. It may overwrite keys.
func (x *tx) fetch(keys ...string) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return x.cached(key) != nil })
	if len(keys) == 0 || x.err != nil {
		return
	}
	rows, err := x.ledger.Store.Get(x.ctx, keys...)
	switch {
	case err != nil:
		x.fail(err)
	case x.rows == nil:
		x.rows = rows
	default:
		x.rows = append(x.rows, rows...)
	}
}

// row returns a record as the Store has it, without this transaction's writes.
func (x *tx) row(key string) store.Record {
	row := x.cached(key)
	if row == nil {
		x.fetch(key)
		if row = x.cached(key); row == nil {
			return store.Record{}
		}
	}
	return *row
}

// get returns a key's value, or nothing if it is absent.
func (x *tx) get(key string) []byte {
	if op := x.staged(key); op != nil && op.Action != store.Check {
		return op.Value
	}
	return x.row(key).Value
}

func (x *tx) put(key string, value []byte) { x.stage(store.Put, key, value) }
func (x *tx) delete(key string)            { x.stage(store.Delete, key, nil) }

// hold makes the commit depend on key staying as it was read.
func (x *tx) hold(key string) {
	if x.row(key); x.staged(key) == nil {
		x.stage(store.Check, key, nil)
	}
}

// stage adds an Op that expects the version that was read, if one was. A
// session's own records need no check: they change only with its head, which
// is read before them.
func (x *tx) stage(action store.Action, key string, value []byte) {
	if op := x.staged(key); op != nil {
		op.Action, op.Value = action, value
		return
	}
	op := store.Op{Action: action, Key: key, Value: value, Version: store.Any}
	if row := x.cached(key); row != nil && !strings.HasPrefix(key, ownPrefix) {
		op.Version = row.Version
	}
	x.ops = append(x.ops, op)
}

// load decodes a JSON record into v, and reports whether it exists.
func (x *tx) load(key string, v any) bool {
	value := x.get(key)
	if len(value) == 0 {
		return false
	}
	x.fail(decode(store.Record{Key: key, Value: value}, v))
	return x.err == nil
}

// save writes v as a JSON record.
func (x *tx) save(key string, v any) {
	value, err := json.Marshal(v)
	if err != nil {
		x.fail(fmt.Errorf("toolgate: encoding record %q: %w", key, err))
	}
	x.put(key, value)
}

func decode(r store.Record, v any) error {
	if err := json.Unmarshal(r.Value, v); err != nil {
		return fmt.Errorf("toolgate: record %q is damaged: %w", r.Key, err)
	}
	return nil
}
