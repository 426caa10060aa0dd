//go:build linux

package e2e

import (
	"context"
	"sync"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/store"
)

// A phase is where a host is: in which method of the gate, and which part of it.
type phase struct{ Method, Part string }

// A probe tells its watcher when a host enters or leaves a phase.
type probe struct {
	mu     sync.Mutex
	method string
	watch  func(p phase, entering bool)
}

func (p *probe) pass(part string, entering bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watch != nil {
		p.watch(phase{p.method, part}, entering)
	}
}

func (p *probe) within(part string) (leave func()) {
	p.pass(part, true)
	return func() { p.pass(part, false) }
}

func (p *probe) during(method string) (leave func()) {
	enter := func(method string) {
		p.mu.Lock()
		p.method = method
		p.mu.Unlock()
		p.pass("", true)
	}
	enter(method)
	return func() { enter("") }
}

// probed is a Store and an Auditor under a probe.
type probed struct {
	store.Store
	auditor toolgate.Auditor
	probe   *probe
}

func (p probed) Get(ctx context.Context, keys ...string) ([]store.Record, error) {
	defer p.probe.within("read")()
	return p.Store.Get(ctx, keys...)
}

func (p probed) Commit(ctx context.Context, ops ...store.Op) (store.Version, error) {
	defer p.probe.within("commit")()
	return p.Store.Commit(ctx, ops...)
}

func (p probed) Audit(ctx context.Context, e toolgate.Event) error {
	defer p.probe.within("audit")()
	return p.auditor.Audit(ctx, e)
}
