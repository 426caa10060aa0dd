package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/store"
)

// awkwardKeys trip up text columns, collations, LIKE patterns and the
// arithmetic that turns a prefix into a range.
var awkwardKeys = []string{
	"\x00", "\x00\x00", " ", "%", "'", "*", "01", "1", "1.0", "10", "9", "A", `\`, `\x61`, "_",
	"a", "a\x00", "a\x00b", "a\x01", "a ", "a%", "a%b", "a/", "a_", "a_b", "ab", "axb",
	"a\xff", "a\xff\x00", "a\xff\xff", "b", "e\u0301", "\u00e9", "\x80", "\xfe", "\xff", "\xff\xff",
	strings.Repeat("k", 1023) + "1", strings.Repeat("k", 1023) + "2", strings.Repeat("\xff", 1024),
}

var sequentialRules = []rule{
	{
		"get", "Get returns one record per key in the order asked, and a missing key has the Version Absent.",
		func(p *probe) {
			p.holds(absent("a"))
			v := p.commit(put("a", "1", store.Absent), put("b", "2", store.Absent))
			p.holds(record("b", "2", v), absent("c"), record("a", "1", v), record("b", "2", v))
		},
	},
	{
		"versions", "Every action applies only at the Version that it expects, and Absent matches only a missing key.",
		func(p *probe) {
			stale := p.commit(put("k", "old", store.Absent))
			v := p.commit(put("k", "new", stale))
			for _, action := range []store.Action{store.Check, store.Put, store.Delete} {
				p.conflict(store.Op{Action: action, Key: "k", Version: stale})
				p.conflict(store.Op{Action: action, Key: "k", Version: store.Absent})
				p.conflict(store.Op{Action: action, Key: "missing", Version: v})
			}
			p.commit(check("k", v), check("missing", store.Absent), remove("gone", store.Absent))
			p.holds(record("k", "new", v), absent("missing"), absent("gone"))
			p.commit(remove("k", v))
			p.holds(absent("k"))
		},
	},
	{
		"any", "The Version Any matches a key whether or not it exists.",
		func(p *probe) {
			old := p.commit(putAll([]string{"put", "deleted", "checked"}, "old")...)
			v := p.commit(put("put", "new", store.Any), remove("deleted", store.Any), check("checked", store.Any),
				put("x", "new", store.Any), remove("y", store.Any), check("z", store.Any))
			p.holds(record("put", "new", v), absent("deleted"), record("checked", "old", old),
				record("x", "new", v), absent("y"), absent("z"))
		},
	},
	{
		"atomicity", "A batch with a conflict changes nothing, wherever the conflict is in it.",
		func(p *probe) {
			v := p.commit(putAll([]string{"a", "m", "z"}, "old")...)
			for i := range 4 {
				ops := []store.Op{put("a", "new", v), remove("z", store.Any), put("b", "new", store.Absent)}
				p.conflict(slices.Insert(ops, i, put("m", "new", store.Absent))...)
				p.holds(record("a", "old", v), record("m", "old", v), record("z", "old", v), absent("b"))
			}
		},
	},
	{
		"no version reuse", "A key never returns to an earlier Version, even with the same value or after a delete: a stale writer would win.",
		func(p *probe) {
			seen := map[store.Version]bool{store.Absent: true, store.Any: true}
			for i := range 20 {
				v := p.commit(put("k", "same", store.Any))
				p.require(!seen[v], "put %d returned version %d, which is reserved or was used before", i, v)
				seen[v] = true
				if i%3 == 0 {
					p.commit(remove("k", v))
				}
			}
		},
	},
	{
		"keys are bytes", "Keys are any bytes, up to 1 KiB, ordered bytewise. No byte of a prefix is a wildcard.",
		func(p *probe) {
			m := model{}
			var ops []store.Op
			for _, key := range slices.Backward(awkwardKeys) {
				ops = append(ops, put(key, key, store.Absent))
			}
			m.apply(ops, p.commit(ops...))
			p.holds(m.get(awkwardKeys)...)
			for _, key := range append([]string{""}, awkwardKeys...) {
				m.compareList(p, key, "", math.MaxInt)
				m.compareList(p, key, key, 100)
				m.compareList(p, "", key, 3)
				m.compareList(p, "a", key, 100)
			}
		},
	},
	{
		"paging", "Passing the last key of a page as after visits each record once, even when that key has been deleted.",
		func(p *probe) {
			keys := numbered("p/", 25)
			p.commit(putAll(append([]string{"p", "p.", "p0"}, keys...), "v")...)
			after := ""
			for want := range slices.Chunk(p.get(keys...), 7) {
				p.same(fmt.Sprintf("List after %q", after), p.list("p/", after, 7), want)
				after = want[len(want)-1].Key
				p.commit(remove(after, store.Any))
			}
			p.same("List after the last key", p.list("p/", after, 7), nil)
		},
	},
	{
		"empty", "An empty Get or Commit succeeds, and a key with an empty or nil value exists.",
		func(p *probe) {
			p.holds()
			p.commit()
			p.same("List of an empty store", p.list("", "", 1), nil)
			v := p.commit(put("empty", "", store.Absent), store.Op{Action: store.Put, Key: "nil"})
			want := []store.Record{record("empty", "", v), record("nil", "", v)}
			p.holds(want...)
			p.same("List", p.list("", "", 5), want)
			p.conflict(check("nil", store.Absent))
		},
	},
	{
		"big values", "Values are any bytes, and several MiB of them come back whole.",
		func(p *probe) {
			noise := make([]byte, 4<<20)
			_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
			key := string(noise[:1024])
			for _, value := range []string{string(noise), "\x00"} {
				want := record(key, value, p.commit(put(key, value, store.Any)))
				p.holds(want)
				p.same("List", p.list("", "", 1), []store.Record{want})
			}
		},
	},
	{
		"stable results", "Later calls do not change a value that Get or List has returned.",
		func(p *probe) {
			want := []store.Record{record("k", "first", p.commit(put("k", "first", store.Any)))}
			got, listed := p.get("k"), p.list("", "", 1)
			p.holds(record("k", "later", p.commit(put("k", "later", store.Any))))
			p.list("", "", 1)
			p.same("an earlier Get", got, want)
			p.same("an earlier List", listed, want)
		},
	},
	{
		"big batches", "A batch of 20,000 ops is as atomic as a small one.",
		func(p *probe) {
			keys := numbered("k", 20_000)
			ops, last := putAll(keys, "v"), len(keys)-1
			v := p.commit(ops...)
			want := make([]store.Record, len(keys))
			for i, key := range keys {
				want[i], ops[i] = record(key, "v", v), remove(key, v)
			}
			p.conflict(append(ops[:last:last], remove(keys[last], store.Absent))...)
			p.holds(want...)
			p.same("List", p.list("k", "", len(keys)), want)
			p.commit(ops...)
			p.same("List after deleting all", p.list("", "", 1), nil)
		},
	},
	{
		"cancellation", "A call whose context has already ended returns the context's error and changes nothing.",
		func(p *probe) {
			ctx, cancel := context.WithCancel(p.ctx)
			cancel()
			_, err := p.store.Get(ctx, "k")
			p.require(errors.Is(err, context.Canceled), "Get returned the error %v", err)
			_, err = p.store.List(ctx, "", "", 1)
			p.require(errors.Is(err, context.Canceled), "List returned the error %v", err)
			for range 20 { // a select with two ready cases picks either
				_, err = p.store.Commit(ctx, put("k", "v", store.Any))
				p.require(errors.Is(err, context.Canceled), "Commit returned the error %v", err)
			}
			p.commit(put("k", "v", store.Absent))
		},
	},
}
