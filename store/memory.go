package store

import (
	"context"
	"hash/maphash"
	"math/bits"
	"strings"
	"sync"

	"github.com/tidwall/btree"
)

// Memory is a Store that lives and dies with the process. A gate that uses
// one prunes its finished sessions by itself.
type Memory struct {
	seed   maphash.Seed
	shards [shardCount]shard
}

// Keys are spread over shards so that separate sessions seldom share a lock.
const shardCount = 64

// A shard takes writes into a map, whose cost does not grow. A List moves
// them to a tree, which keeps them in order and gives memory back as it empties.
type shard struct {
	mu      sync.Mutex
	recent  map[string]entry
	ordered btree.Map[string, entry]
	_       [64]byte // keeps neighbours off this cache line
}

func (s *shard) get(key string) entry {
	e, ok := s.recent[key]
	if !ok {
		e, _ = s.ordered.Get(key)
	}
	return e
}

func (s *shard) put(key string, e entry) {
	if s.recent == nil {
		s.recent = map[string]entry{}
	}
	s.recent[key] = e
	s.ordered.Delete(key)
}

func (s *shard) delete(key string) {
	delete(s.recent, key)
	s.ordered.Delete(key)
}

func (s *shard) order() {
	for key, e := range s.recent {
		s.ordered.Set(key, e)
	}
	s.recent = nil
}

type entry struct {
	value   []byte
	version Version
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory { return &Memory{seed: maphash.MakeSeed()} }

// Get implements Store.
func (m *Memory) Get(ctx context.Context, keys ...string) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var held shardSet
	homes := make([]*shard, 0, 8)
	for _, key := range keys {
		homes = append(homes, m.home(key, &held))
	}
	records := make([]Record, len(keys))
	m.lock(held)
	defer m.unlock(held)
	for i, key := range keys {
		e := homes[i].get(key)
		records[i] = Record{Key: key, Value: e.value, Version: e.version}
	}
	return records, nil
}

// List implements Store.
func (m *Memory) List(ctx context.Context, prefix, after string, limit int) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i := range m.shards { // most of the work, without stopping the other shards
		m.lock(1 << i)
		m.shards[i].order()
		m.unlock(1 << i)
	}
	m.lock(allShards)
	defer m.unlock(allShards)

	from := max(prefix, after+"\x00")
	var cursors []*btree.MapIter[string, entry]
	for i := range m.shards {
		m.shards[i].order()
		if it := m.shards[i].ordered.Iter(); it.Seek(from) && strings.HasPrefix(it.Key(), prefix) {
			cursors = append(cursors, &it)
		}
	}
	var records []Record
	for len(records) < limit && len(cursors) > 0 {
		least := 0
		for i, it := range cursors {
			if it.Key() < cursors[least].Key() {
				least = i
			}
		}
		it := cursors[least]
		records = append(records, Record{Key: it.Key(), Value: it.Value().value, Version: it.Value().version})
		if !it.Next() || !strings.HasPrefix(it.Key(), prefix) {
			cursors = append(cursors[:least], cursors[least+1:]...)
		}
	}
	return records, nil
}

// Commit implements Store.
func (m *Memory) Commit(ctx context.Context, ops ...Op) (Version, error) {
	if err := ctx.Err(); err != nil {
		return Absent, err
	}
	var held shardSet
	homes := make([]*shard, 0, 8)
	for _, op := range ops {
		homes = append(homes, m.home(op.Key, &held))
	}
	version := NewVersion()
	m.lock(held)
	defer m.unlock(held)
	for i, op := range ops {
		if op.Version != Any && !op.Matches(homes[i].get(op.Key).version) {
			return Absent, ErrConflict
		}
	}
	for i, op := range ops {
		switch op.Action {
		case Put:
			homes[i].put(op.Key, entry{op.Value, version})
		case Delete:
			homes[i].delete(op.Key)
		case Check:
		}
	}
	return version, nil
}

// A shardSet has one bit per shard. Locking in bit order rules out deadlock.
type shardSet uint64

const allShards = ^shardSet(0)

// home returns the shard of key and adds it to set.
func (m *Memory) home(key string, set *shardSet) *shard {
	i := maphash.String(m.seed, key) % shardCount
	*set |= 1 << i
	return &m.shards[i]
}

func (m *Memory) lock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		m.shards[bits.TrailingZeros64(uint64(set))].mu.Lock()
	}
}

func (m *Memory) unlock(set shardSet) {
	for ; set != 0; set &= set - 1 {
		m.shards[bits.TrailingZeros64(uint64(set))].mu.Unlock()
	}
}
