package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate/store"
)

type (
	memory  = *store.Memory
	ops     = []store.Op
	records = []store.Record
)

// A fault replaces one method of a memory store.
type fault struct {
	name, rule string
	get        func(ctx context.Context, m memory, keys []string) (records, error)
	list       func(ctx context.Context, m memory, prefix, after string, limit int) (records, error)
	commit     func(ctx context.Context, m memory, batch ops) (store.Version, error)
	edit       func(op *store.Op) // applied to each op of a Commit
}

type faulty struct {
	fault
	m memory
}

func (f faulty) Get(ctx context.Context, keys ...string) (records, error) {
	defer roundTrip()
	if f.get != nil {
		return f.get(ctx, f.m, keys)
	}
	return f.m.Get(ctx, keys...)
}

func (f faulty) List(ctx context.Context, prefix, after string, limit int) (records, error) {
	defer roundTrip()
	if f.list != nil {
		return f.list(ctx, f.m, prefix, after, limit)
	}
	return f.m.List(ctx, prefix, after, limit)
}

func (f faulty) Commit(ctx context.Context, batch ...store.Op) (store.Version, error) {
	defer roundTrip()
	if f.commit != nil {
		return f.commit(ctx, f.m, batch)
	}
	batch = slices.Clone(batch)
	for i := 0; f.edit != nil && i < len(batch); i++ {
		f.edit(&batch[i])
	}
	return f.m.Commit(ctx, batch...)
}

// Time is synctest's, so these open a gap in every run and take no time.
func roundTrip() { time.Sleep(10 * time.Microsecond) }
func gap()       { time.Sleep(time.Millisecond) }

// unlocked checks the ops that match early, and then commits without them being checked again.
func unlocked(match func(store.Op) bool) func(context.Context, memory, ops) (store.Version, error) {
	return func(ctx context.Context, m memory, batch ops) (store.Version, error) {
		batch = slices.Clone(batch)
		var early ops
		for i, op := range batch {
			if op.Version != store.Any && match(op) {
				early, batch[i].Version = append(early, check(op.Key, op.Version)), store.Any
			}
		}
		if len(early) > 0 {
			if _, err := m.Commit(ctx, early...); err != nil {
				return store.Absent, err
			}
			gap()
		}
		return m.Commit(ctx, batch...)
	}
}

// inParts commits size ops at a time.
func inParts(size int) func(context.Context, memory, ops) (store.Version, error) {
	return func(ctx context.Context, m memory, batch ops) (v store.Version, err error) {
		for part := range slices.Chunk(batch, size) {
			if v, err = m.Commit(ctx, part...); err != nil {
				break
			}
			roundTrip()
		}
		return v, err
	}
}

func filtered(keep func(key, prefix, after string) bool) func(context.Context, memory, string, string, int) (records, error) {
	return func(ctx context.Context, m memory, prefix, after string, limit int) (records, error) {
		all, err := m.List(ctx, "", "", 1000)
		all = slices.DeleteFunc(all, func(r store.Record) bool { return !keep(r.Key, prefix, after) })
		return all[:min(limit, len(all))], err
	}
}

func faults() []fault {
	absentCheck := func(op store.Op) bool { return op.Action == store.Check && op.Version == store.Absent }
	presentCheck := func(op store.Op) bool { return op.Action == store.Check && op.Version != store.Absent }
	isPut := func(op store.Op) bool { return op.Action == store.Put }
	var buffer [16]byte
	var busy sync.Mutex
	var counter atomic.Int64
	return []fault{
		{name: "sorts the keys", rule: "get", get: func(ctx context.Context, m memory, keys []string) (records, error) {
			return m.Get(ctx, slices.Sorted(slices.Values(keys))...)
		}},
		{name: "deletes at any version", rule: "versions", edit: func(op *store.Op) {
			if op.Action == store.Delete {
				op.Version = store.Any
			}
		}},
		{name: "takes Any for Absent", rule: "any", edit: func(op *store.Op) { op.Version = max(op.Version, store.Absent) }},
		{name: "never rolls back", rule: "atomicity", commit: func(ctx context.Context, m memory, batch ops) (store.Version, error) {
			if batch[0].Version == store.Any {
				return m.Commit(ctx, batch...)
			}
			return inParts(1)(ctx, m, batch)
		}},
		{name: "counts again after a delete", rule: "no version reuse", commit: func(ctx context.Context, _ memory, batch ops) (store.Version, error) {
			if batch[0].Action == store.Delete {
				counter.Store(-1)
			}
			return store.Version(counter.Add(1)), ctx.Err()
		}},
		{name: "cuts long keys", rule: "keys are bytes", edit: func(op *store.Op) { op.Key = op.Key[:min(len(op.Key), 255)] }},
		{name: "ends a range at 0xff", rule: "keys are bytes", list: filtered(func(key, prefix, after string) bool {
			return key >= prefix && key < prefix+"\xff" && key > after
		})},
		{name: "takes % for a wildcard", rule: "keys are bytes", list: filtered(func(key, prefix, after string) bool {
			return strings.HasPrefix(key, strings.TrimSuffix(prefix, "%")) && key > after
		})},
		{name: "runs past the prefix", rule: "paging", list: filtered(func(key, prefix, after string) bool {
			return key >= prefix && key > after
		})},
		{name: "includes after", rule: "model", list: filtered(func(key, prefix, after string) bool {
			return strings.HasPrefix(key, prefix) && key >= after
		})},
		{name: "deletes on a nil value", rule: "empty", edit: func(op *store.Op) {
			if op.Action == store.Put && op.Value == nil {
				op.Action = store.Delete
			}
		}},
		{name: "cuts values", rule: "big values", edit: func(op *store.Op) { op.Value = op.Value[:min(len(op.Value), 1<<16)] }},
		{name: "reuses a buffer", rule: "stable results", get: func(ctx context.Context, m memory, keys []string) (records, error) {
			found, err := m.Get(ctx, keys...)
			found[0].Value = append(buffer[:0], found[0].Value...)
			return found, err
		}},
		{name: "splits big batches", rule: "big batches", commit: inParts(10_000)},
		{name: "ignores the context", rule: "cancellation", commit: func(ctx context.Context, m memory, batch ops) (store.Version, error) {
			return m.Commit(context.WithoutCancel(ctx), batch...)
		}},
		{name: "does not lock puts", rule: "one winner", commit: unlocked(isPut)},
		{name: "does not lock puts", rule: "no lost update", commit: unlocked(isPut)},
		{name: "does not lock absent keys", rule: "write skew", commit: unlocked(absentCheck)},
		{name: "does not lock checked keys", rule: "write skew", commit: unlocked(presentCheck)},
		{name: "does not lock absent keys", rule: "checks exclude writers", commit: unlocked(absentCheck)},
		{name: "does not lock checked keys", rule: "checks exclude writers", commit: unlocked(presentCheck)},
		{name: "calls contention a conflict", rule: "shared checks", commit: func(ctx context.Context, m memory, batch ops) (store.Version, error) {
			if !busy.TryLock() {
				return store.Absent, store.ErrConflict
			}
			defer busy.Unlock()
			gap()
			return m.Commit(ctx, batch...)
		}},
		{name: "reads in parts", rule: "snapshots", get: func(ctx context.Context, m memory, keys []string) (records, error) {
			first, err1 := m.Get(ctx, keys[0])
			gap()
			rest, err2 := m.Get(ctx, keys[1:]...)
			return append(first, rest...), errors.Join(err1, err2)
		}},
		{name: "lists in parts", rule: "snapshots", list: func(ctx context.Context, m memory, prefix, after string, limit int) (records, error) {
			first, err := m.List(ctx, prefix, after, 1)
			if err != nil {
				return nil, err
			}
			gap()
			rest, err := m.List(ctx, prefix, first[0].Key, limit-1)
			return append(first, rest...), err
		}},
		{name: "stops halfway", rule: "interruption", commit: inParts(1)},
	}
}

// Each rule passes a sound store, and fails each store that breaks it.
func TestRulesCatchBrokenStores(t *testing.T) {
	for _, r := range rules {
		run := func(f fault, want assert.ErrorAssertionFunc) {
			t.Run(r.name+"/"+f.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					err := r.verify(t.Context(), faulty{f, store.NewMemory()})
					want(t, err)
					t.Log(err)
				})
			})
		}
		run(fault{name: "sound"}, assert.NoError)
		broken := slices.DeleteFunc(faults(), func(f fault) bool { return f.rule != r.name })
		assert.NotEmpty(t, broken, "no broken store tests the rule %q", r.name)
		for _, f := range broken {
			run(f, assert.Error)
		}
	}
}
