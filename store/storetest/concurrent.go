package storetest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/store"
)

// rounds is how often a race is run. No number of rounds proves that a store
// has no race, but a gap of a round trip or a disk sync shows in a few.
const rounds = 24

// padded adds unrelated puts to the ops of some rounds. They widen the gap
// between a check and the commit, and a store may lock large batches differently.
func padded(round, writer int, ops ...store.Op) []store.Op {
	n := [...]int{0, 10, 0, 80}[(round/2+writer)%4]
	return append(ops, putAll(numbered(fmt.Sprint("pad", writer, "/"), n), "")...)
}

// each returns n functions that call fn with their index.
func each(n int, fn func(i int)) []func() {
	fns := make([]func(), n)
	for i := range fns {
		fns[i] = func() { fn(i) }
	}
	return fns
}

// winners commits the batches at once, and counts those that succeed.
func (p *probe) winners(batches ...[]store.Op) int {
	var won atomic.Int32
	together(each(len(batches), func(i int) {
		if _, ok := p.try(batches[i]...); ok {
			won.Add(1)
		}
	})...)
	return int(won.Load())
}

// seed creates keys in odd rounds, and returns the Version that they are at.
func (p *probe) seed(round int, keys ...string) store.Version {
	if round%2 == 0 {
		return store.Absent
	}
	return p.commit(putAll(keys, "seed")...)
}

// unmixed requires that records, which are only written together, come from one commit.
func (p *probe) unmixed(call string, records []store.Record) {
	for _, r := range records {
		if first := records[0]; r.Version != first.Version || string(r.Value) != string(first.Value) {
			p.require(false, "%s saw part of a batch: %s beside %s", call, describe(first), describe(r))
		}
	}
}

var concurrentRules = []rule{
	{
		"one winner", "Of several puts that expect the same Version, or Absent, exactly one succeeds: this is how a call is claimed.",
		func(p *probe) {
			for round, key := range numbered("k", rounds) {
				op := put(key, "mine", p.seed(round, key))
				won := p.winners(padded(round, 0, op), padded(round, 1, op), padded(round, 2, op))
				p.require(won == 1, "%d of 3 puts that expected version %d succeeded", won, op.Version)
			}
		},
	},
	{
		"write skew", "Two batches that each check the key that the other puts cannot both succeed.",
		func(p *probe) {
			for round, key := range numbered("k", rounds) {
				a, b := key+"a", key+"b"
				v := p.seed(round, a, b)
				won := p.winners(
					padded(round, 0, check(a, v), put(b, "", store.Any)),
					padded(round, 1, check(b, v), put(a, "", store.Any)))
				p.require(won == 1, "%d of 2 crossed batches succeeded at version %d", won, v)
			}
		},
	},
	{
		"checks exclude writers", "Once a write to a key has returned, no batch that checked its earlier Version, or its absence, takes effect: this is the kill switch.",
		func(p *probe) {
			work := numbered("work", 3)
			for round, key := range numbered("halt", rounds) {
				v := p.seed(round, key)
				halt := put(key, "", store.Any)
				if round%4 == 3 {
					halt = remove(key, store.Any)
				}
				var started, halted atomic.Bool
				workers := each(len(work), func(i int) {
					for ok := true; ok && !halted.Load(); runtime.Gosched() {
						_, ok = p.try(padded(round, i, check(key, v), put(work[i], "", store.Any))...)
						started.Store(true)
					}
				})
				var atHalt []store.Record
				together(append(workers, func() {
					for !started.Load() && p.ctx.Err() == nil {
						time.Sleep(100 * time.Microsecond)
					}
					p.commit(halt)
					halted.Store(true)
					atHalt = p.get(work...)
				})...)
				p.same("Get, compared with one just after the checked key changed", p.get(work...), atHalt)
			}
		},
	},
	{
		"shared checks", "Batches that check the same key and write different ones all succeed.",
		func(p *probe) {
			together(each(4, func(i int) {
				v := store.Absent
				for range rounds {
					v = p.commit(check("halts", store.Absent), put(strconv.Itoa(i), "", v))
				}
			})...)
		},
	},
	{
		"snapshots", "Get and List each see one instant, and so never part of a batch, in whatever order writers name their keys.",
		func(p *probe) {
			keys := numbered("k", 20)
			p.commit(putAll(keys, "first")...)
			var finished atomic.Int32
			writers := each(2, func(i int) {
				defer finished.Add(1)
				for round := range rounds {
					ops := putAll(keys, fmt.Sprint(i, round))
					if i == 1 {
						slices.Reverse(ops)
					}
					p.try(ops...) // a store may break a deadlock with ErrConflict
				}
			})
			reads := []func(){
				func() { p.unmixed("Get", p.get(keys[0], keys[len(keys)-1])) },
				func() { p.unmixed("Get", p.get(keys...)) },
				func() { p.unmixed("List", p.list("k", "", len(keys))) },
			}
			together(append(writers, each(len(reads), func(i int) {
				for ; int(finished.Load()) < len(writers); runtime.Gosched() {
					reads[i]()
				}
			})...)...)
		},
	},
	{
		"no lost update", "Reading a counter and putting it back at the Version read never loses a step.",
		func(p *probe) {
			const writers = 4
			together(each(writers, func(int) {
				for done, tries := 0, 0; done < rounds; tries++ {
					p.require(tries < 100*rounds, "a writer met %d conflicts", tries-done)
					r := p.get("tally")[0]
					if _, ok := p.try(put("tally", string(r.Value)+"|", r.Version)); ok {
						done++
					}
				}
			})...)
			got := len(p.get("tally")[0].Value)
			p.require(got == writers*rounds, "%d steps were acknowledged, and %d kept", writers*rounds, got)
		},
	},
	{
		"interruption", "A Commit that is cancelled midway applies wholly or not at all, is no conflict, and leaves the store usable.",
		func(p *probe) {
			for round, prefix := range numbered("k", 12) {
				keys := numbered(prefix, 50)
				ctx, cancel := context.WithTimeout(p.ctx, 5*time.Microsecond<<round)
				_, err := p.store.Commit(ctx, putAll(keys, "v")...)
				cancel()
				p.require(!errors.Is(err, store.ErrConflict), "an interrupted Commit reported a conflict")
				records := p.get(keys...)
				p.unmixed("Get", records)
				p.require(err != nil || records[0].Version != store.Absent, "Commit succeeded and stored nothing")
				p.commit(remove(keys[0], store.Any))
			}
		},
	},
}
