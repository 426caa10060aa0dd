// Package ledger is the gate's state machine: sessions, turns, claims,
// approvals, quotas and halts, as transactions on a store.Store.
//
// Every change to a session rewrites its small head record under a version
// check, so one session's changes are serial, whatever process makes them.
// All else is kept in separate records, and no step reads more of them as the
// session grows. keys.go lists the records.
//
// A reply that only reads leaves no record of its own. One that starts a
// change or asks for approval is stored, and holds the session until all its
// calls are answered:
//
//	         claim                       last answer
//	none ────────────▶ busy ──────────────────────────▶ closed
//	  │                ▲  │ pause, fault, or               ▲
//	  │ pause   resume │  ▼ deadline (outcome unknown)     │ cancel, defer
//	  └──────────────▶ idle ───────────────────────────────┘
package ledger

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/toolgate/toolgate/store"
)

// The errors that the root package exports and documents.
var (
	ErrPaused      = errors.New("toolgate: paused for approval")
	ErrBusy        = errors.New("toolgate: the session is busy with another call")
	ErrHalted      = errors.New("toolgate: halted")
	ErrNotFound    = errors.New("toolgate: not found")
	ErrStale       = errors.New("toolgate: the approval has changed")
	ErrNotEligible = errors.New("toolgate: not eligible")
)

// format is the version of the records. A Store with a newer one is refused.
const format = 1

// Config says how a Ledger works.
type Config struct {
	Store store.Store
	// Grace is how long a busy turn outlives the timeouts of its calls.
	Grace time.Duration
	// Retention, if set, is that of a Store in memory, which is then pruned unasked.
	Retention time.Duration
	// Lost is told of each call that was found to have died with its process.
	Lost func(context.Context, Loss)
}

// A Ledger is safe for concurrent use, and any number may share a Store.
type Ledger struct {
	Config
	meta    atomic.Pointer[meta]
	halts   atomic.Pointer[haltList]
	unsaved sync.Map // session ID → *unsaved
	sweep   sweep
}

// New returns a Ledger. It first touches the Store when it is first used.
func New(c Config) *Ledger {
	l := &Ledger{Config: c}
	if memory, ok := c.Store.(*store.Memory); ok {
		l.sweep = sweep{weak.Make(memory), c.Retention}
	}
	l.Store, l.Grace = guarded{c.Store}, cmp.Or(c.Grace, 30*time.Second)
	return l
}

type meta struct {
	Format int    `json:"format"`
	Key    string `json:"digest_key"`
}

// DigestKey returns the Store's own key for audit digests, made once. It
// fails if the Store was written by a newer release.
func (l *Ledger) DigestKey(ctx context.Context) (string, error) {
	if m := l.meta.Load(); m != nil {
		return m.Key, nil
	}
	var m meta
	x := &tx{ledger: l}
	err := x.retry(ctx, func() error {
		if !x.load(metaKey, &m) {
			m = meta{Format: format, Key: rand.Text() + rand.Text()}
			x.save(metaKey, m)
		}
		return checkFormat(m.Format)
	})
	if err != nil {
		return "", err
	}
	l.meta.Store(&m)
	return m.Key, nil
}

func checkFormat(found int) error {
	if found > format {
		return fmt.Errorf("toolgate: the store has format %d and this release reads up to %d: upgrade toolgate", found, format)
	}
	return nil
}

// transact runs fn as one transaction.
func (l *Ledger) transact(ctx context.Context, fn func(*tx) error) error {
	x := &tx{ledger: l}
	return x.run(ctx, func() error { return fn(x) })
}

// pages calls fn with each page of the records that have a prefix.
func (l *Ledger) pages(ctx context.Context, prefix string, fn func([]store.Record) error) error {
	const size = 500
	if _, err := l.DigestKey(ctx); err != nil {
		return err
	}
	for after := ""; ; {
		page, err := l.Store.List(ctx, prefix, after, size)
		if err != nil {
			return err
		}
		if err := fn(page); err != nil || len(page) < size {
			return err
		}
		after = page[size-1].Key
	}
}
