// Package storetest checks an implementation of store.Store against the
// contract written on that interface.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/store"
)

// Run checks each rule of the contract in a subtest of its own. It calls open
// once per rule for an empty Store; open closes it with t.Cleanup. A failure
// states the rule that was broken.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			if err := r.verify(t.Context(), open(t)); err != nil {
				t.Errorf("%v\nThe rule: %s", err, r.explanation)
			}
		})
	}
}

type rule struct {
	name, explanation string
	test              func(p *probe)
}

var rules = slices.Concat(sequentialRules, concurrentRules, []rule{modelRule})

// verify returns the first way in which s broke the rule.
func (r rule) verify(ctx context.Context, s store.Store) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p := &probe{ctx: ctx, fail: fail, store: s}
	together(func() { r.test(p) })
	return context.Cause(ctx)
}

// A probe calls a Store on behalf of a rule. Any goroutine that together
// started may use it: a failure ends that one, and the others at their next call.
type probe struct {
	ctx   context.Context
	fail  context.CancelCauseFunc
	store store.Store
}

func together(fns ...func()) {
	var wg sync.WaitGroup
	for _, fn := range fns {
		wg.Go(fn)
	}
	wg.Wait()
}

func (p *probe) require(ok bool, format string, args ...any) {
	if !ok {
		p.fail(fmt.Errorf(format, args...))
	}
	if p.ctx.Err() != nil {
		runtime.Goexit()
	}
}

func (p *probe) get(keys ...string) []store.Record {
	records, err := p.store.Get(p.ctx, keys...)
	p.require(err == nil, "Get failed: %w", err)
	p.require(len(records) == len(keys), "Get of %d keys returned %d records", len(keys), len(records))
	return records
}

func (p *probe) list(prefix, after string, limit int) []store.Record {
	records, err := p.store.List(p.ctx, prefix, after, limit)
	p.require(err == nil, "List failed: %w", err)
	return records
}

// try commits ops, and reports false on a conflict.
func (p *probe) try(ops ...store.Op) (store.Version, bool) {
	version, err := p.store.Commit(p.ctx, ops...)
	p.require(err == nil || errors.Is(err, store.ErrConflict), "Commit failed: %w", err)
	return version, err == nil
}

func (p *probe) commit(ops ...store.Op) store.Version {
	version, ok := p.try(ops...)
	p.require(ok, "Commit reported a conflict though every version matched: %v", batch(ops))
	return version
}

func (p *probe) conflict(ops ...store.Op) {
	_, ok := p.try(ops...)
	p.require(!ok, "Commit succeeded though a version did not match: %v", batch(ops))
}

// holds requires that Get returns want.
func (p *probe) holds(want ...store.Record) {
	keys := make([]string, len(want))
	for i, r := range want {
		keys[i] = r.Key
	}
	p.same("Get", p.get(keys...), want)
}

func (p *probe) same(call string, got, want []store.Record) {
	p.require(len(got) == len(want), "%s returned %d records, want %d", call, len(got), len(want))
	for i, g := range got {
		if w := want[i]; g.Key != w.Key || g.Version != w.Version || !bytes.Equal(g.Value, w.Value) {
			p.require(false, "%s: record %d is %s, want %s", call, i, describe(g), describe(w))
		}
	}
}

func describe(r store.Record) string {
	return fmt.Sprintf("%.40q = %.40q (%d bytes) at version %d", r.Key, r.Value, len(r.Value), r.Version)
}

// A batch prints its first few ops.
type batch []store.Op

func (b batch) String() string {
	names := [...]string{store.Check: "check", store.Put: "put", store.Delete: "delete"}
	var text []byte
	for _, op := range b[:min(len(b), 6)] {
		text = fmt.Appendf(text, "%s %.40q at %d; ", names[op.Action], op.Key, op.Version)
	}
	return fmt.Sprintf("%s%d ops in all", text, len(b))
}

func put(key, value string, v store.Version) store.Op {
	return store.Op{Action: store.Put, Key: key, Value: []byte(value), Version: v}
}

func remove(key string, v store.Version) store.Op {
	return store.Op{Action: store.Delete, Key: key, Version: v}
}

func check(key string, v store.Version) store.Op {
	return store.Op{Action: store.Check, Key: key, Version: v}
}

func record(key, value string, v store.Version) store.Record {
	return store.Record{Key: key, Value: []byte(value), Version: v}
}

func absent(key string) store.Record { return store.Record{Key: key} }

// numbered returns n keys, in order.
func numbered(prefix string, n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return keys
}

// putAll returns ops that set each key to value, whatever it holds.
func putAll(keys []string, value string) []store.Op {
	ops := make([]store.Op, len(keys))
	for i, key := range keys {
		ops[i] = put(key, value, store.Any)
	}
	return ops
}
