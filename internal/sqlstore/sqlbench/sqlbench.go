// Package sqlbench holds the benchmarks that both SQL stores run.
package sqlbench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/store"
)

var value = make([]byte, 200)

func put(key string, v store.Version) store.Op {
	return store.Op{Action: store.Put, Key: key, Value: value, Version: v}
}

// WaivedWrite times the store calls of one waived write against two calls of
// bare, which commits one new row. They alternate, so that both meet the same
// disk and the same load.
func WaivedWrite(b *testing.B, s store.Store, bare func(value []byte) error) {
	ctx := b.Context()
	grow(b, s, 0, 10_000)
	halts := store.Op{Action: store.Check, Key: "halts", Version: store.Absent}
	var gated, plain time.Duration
	for i := 0; b.Loop(); i++ {
		session := fmt.Sprintf("session/%03d/", i%100)
		call, running := fmt.Sprintf("%scall/%09d", session, i), "running/"+session

		start := time.Now()
		records, err := s.Get(ctx, session, halts.Key, call)
		require.NoError(b, err)
		v, err := s.Commit(ctx, put(session, records[0].Version), put(call, store.Any), put(running, store.Any), halts)
		require.NoError(b, err)
		_, err = s.Commit(ctx, put(session, v), put(call, store.Any), store.Op{Action: store.Delete, Key: running, Version: store.Any}, halts)
		require.NoError(b, err)
		gated += time.Since(start)

		start = time.Now()
		require.NoError(b, bare(value))
		require.NoError(b, bare(value))
		plain += time.Since(start)
	}
	b.ReportMetric(float64(gated.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(plain.Nanoseconds())/float64(b.N), "bare-ns/op")
	b.ReportMetric(float64(gated)/float64(plain), "ratio")
}

// List times a page of 50 records in a small and in a large table.
func List(b *testing.B, s store.Store) {
	size := 0
	for _, next := range []int{1000, 100_000} {
		grow(b, s, size, next)
		size = next
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				page, err := s.List(b.Context(), "old/", oldKey(rand.IntN(size-50)), 50) //nolint:gosec // any page will do
				require.NoError(b, err)
				require.Len(b, page, 50)
			}
		})
	}
}

func grow(b *testing.B, s store.Store, from, to int) {
	var ops []store.Op
	for i := from; i < to; i++ {
		ops = append(ops, put(oldKey(i), store.Any))
	}
	_, err := s.Commit(b.Context(), ops...)
	require.NoError(b, err)
}

func oldKey(i int) string { return fmt.Sprintf("old/%09d", i) }
