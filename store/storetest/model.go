package storetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/store"
)

// A model is the contract at its plainest, for one caller.
type model map[string]store.Record

func (m model) get(keys []string) []store.Record {
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i] = m[key]
		records[i].Key = key
	}
	return records
}

func (m model) apply(ops []store.Op, v store.Version) {
	for _, op := range ops {
		switch op.Action {
		case store.Put:
			m[op.Key] = store.Record{Key: op.Key, Value: op.Value, Version: v}
		case store.Delete:
			delete(m, op.Key)
		case store.Check:
		}
	}
}

func (m model) compareList(p *probe, prefix, after string, limit int) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool {
		return !strings.HasPrefix(key, prefix) || key <= after
	})
	call := fmt.Sprintf("List(%.40q, %.40q, %d)", prefix, after, limit)
	p.same(call, p.list(prefix, after, limit), m.get(keys[:min(limit, len(keys))]))
}

var modelRule = rule{
	"model", "Any sequence of calls gives the same answers as a sorted map. The sequence is seeded, so a failure repeats.",
	func(p *probe) {
		random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // it must repeat
		m := model{}
		earlier := map[string]store.Version{}
		for step := range 300 {
			keys := slices.Clone(awkwardKeys)
			random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })

			ops, matches := make([]store.Op, random.IntN(6)), true
			for i, key := range keys[:len(ops)] {
				now := m[key].Version
				v := pick(random, now, now, now, now, store.Any, store.Any, store.Absent, earlier[key])
				value := strings.Repeat(strconv.Itoa(step), random.IntN(4))
				ops[i] = pick(random, put(key, value, v), put(key, value, v), remove(key, v), check(key, v))
				matches = matches && ops[i].Matches(now)
				if now != store.Absent {
					earlier[key] = now
				}
			}
			if matches {
				m.apply(ops, p.commit(ops...))
			} else {
				p.conflict(ops...)
			}

			p.holds(m.get(keys[:len(ops)+random.IntN(8)])...)
			m.compareList(p, pick(random, "", "a", keys[0]), pick(random, "", keys[1]), 1+random.IntN(12))
		}
		m.compareList(p, "", "", len(awkwardKeys))
	},
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
