package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/code"
	"github.com/toolgate/toolgate/store"
)

// A Halt is the root package's Halt.
type Halt struct {
	Tenant  string    `json:"tenant,omitempty"`
	Agent   string    `json:"agent,omitempty"`
	Session string    `json:"session,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	By      string    `json:"by,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since"`
}

type scope [4]string

func (h Halt) scope() scope { return scope{h.Tenant, h.Agent, h.Session, h.Tool} }
func (s scope) key() string { return haltPrefix + digest(s[:]...) }

// haltList is the halts in force as of one Version of the halts record. A
// claim checks that Version, so it cannot slip past a halt in any process.
type haltList struct {
	version store.Version
	halts   map[scope]Halt
}

// halted returns the halt that covers a session's use of a tool, if one does.
func (x *tx) halted(s Session, tool string) *Stop {
	version := x.row(haltsKey).Version
	if version == store.Absent {
		return nil
	}
	list := x.ledger.halts.Load()
	if list == nil || list.version != version {
		halts, err := x.ledger.Halts(x.ctx)
		if err != nil {
			x.fail(err)
			return nil
		}
		list = &haltList{version, make(map[scope]Halt, len(halts))}
		for _, h := range halts {
			list.halts[h.scope()] = h
		}
		x.ledger.halts.Store(list)
	}
	call := scope{s.Tenant, s.Agent, s.ID, tool}
	for subset := 0; subset < 1<<len(call) && len(list.halts) > 0; subset++ {
		var wider scope
		for i := range call {
			if subset&(1<<i) != 0 {
				wider[i] = call[i]
			}
		}
		if h, ok := list.halts[wider]; ok {
			return h.stop()
		}
	}
	return nil
}

func (h Halt) stop() *Stop {
	text := ErrHalted.Error()
	if h.By != "" {
		text += fmt.Sprintf(" by %q", h.By)
	}
	if h.Reason != "" {
		text += fmt.Sprintf(": %q", h.Reason)
	}
	return &Stop{code.Halted, text}
}

// Watch returns a *Stop if a running call has been halted. A Store that
// cannot be read is no reason to interrupt it.
func (l *Ledger) Watch(ctx context.Context, s Session, tool string) error {
	if stop := (&tx{ledger: l, ctx: ctx}).halted(s, tool); stop != nil {
		return stop
	}
	return nil
}

// Halt puts a halt in force.
func (l *Ledger) Halt(ctx context.Context, h Halt) error {
	return l.transact(ctx, func(x *tx) error {
		h.Since = x.now
		x.save(h.scope().key(), h)
		x.put(haltsKey, []byte{format})
		return nil
	})
}

// Lift ends the halt that has exactly h's scope, once audit has agreed.
func (l *Ledger) Lift(ctx context.Context, h Halt, audit func() error) error {
	return l.transact(ctx, func(x *tx) error {
		if !x.load(h.scope().key(), &Halt{}) {
			return fmt.Errorf("%w: no halt has exactly this scope", ErrNotFound)
		}
		x.delete(h.scope().key())
		x.put(haltsKey, []byte{format})
		return audit()
	})
}

// Halts returns the halts in force.
func (l *Ledger) Halts(ctx context.Context) ([]Halt, error) { return all[Halt](ctx, l, haltPrefix) }

// all decodes the records that have a prefix.
func all[T any](ctx context.Context, l *Ledger, prefix string) (values []T, err error) {
	err = l.pages(ctx, prefix, func(page []store.Record) error {
		for _, r := range page {
			var v T
			if err := decode(r, &v); err != nil {
				return err
			}
			values = append(values, v)
		}
		return nil
	})
	return values, err
}
