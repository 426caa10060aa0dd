package ledger

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/toolgate/toolgate/store"
)

// Prune deletes the sessions that have been idle for the retention time, and
// quota totals that no longer count. It keeps a session that has an unsettled
// call. It returns how many sessions it deleted, and how many records of
// either kind remain.
func (l *Ledger) Prune(ctx context.Context, retention time.Duration) (pruned, left int, err error) {
	if err := l.eachWaiting(ctx, nil); err != nil {
		return 0, 0, err
	}
	cutoff := millis(time.Now().Add(-retention))
	err = l.pages(ctx, headPrefix, func(page []store.Record) error {
		for _, r := range page {
			var h head
			if err := h.decode(r.Value); err != nil {
				return err
			}
			if left++; h.idleSince() > cutoff || h.Deadline != 0 || h.Unknown > 0 {
				continue
			}
			switch err := l.deleteSession(ctx, r, h.Tenant); {
			case err == nil:
				pruned, left = pruned+1, left-1
			case !errors.Is(err, store.ErrConflict):
				return err
			}
		}
		return nil
	})
	if err != nil {
		return pruned, left, err
	}
	err = l.pages(ctx, quotaPrefix, func(page []store.Record) error {
		for _, r := range page {
			err := l.transact(ctx, func(x *tx) error {
				if len(x.tally(r.Key)) == 0 {
					x.delete(r.Key)
				} else {
					left++
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return pruned, left, err
}

// deleteSession deletes all of a session at once, if its head is still as given.
func (l *Ledger) deleteSession(ctx context.Context, head store.Record, tenant string) error {
	keys := sessionKeys(strings.TrimPrefix(head.Key, headPrefix))
	remove := func(key string) store.Op { return store.Op{Action: store.Delete, Key: key, Version: store.Any} }
	ops := []store.Op{{Action: store.Delete, Key: head.Key, Version: head.Version}, remove(keys.waiting()), remove(keys.lease())}
	queues := &tx{ledger: l, ctx: ctx, now: time.Now()}
	err := l.pages(ctx, keys.all(), func(page []store.Record) error {
		for _, r := range page {
			ops = append(ops, remove(r.Key))
			if !strings.HasPrefix(r.Key, keys.approval("")) {
				continue
			}
			x := &tx{ledger: l, ctx: ctx, now: queues.now}
			a := x.approval(tenant, string(r.Value))
			x.delete(approvalKey(tenant, string(r.Value)))
			if a.Status == Expired {
				x.unlist(&a)
				queues.dequeue(&a)
			}
			queues.fail(x.err)
			ops = append(ops, x.ops...)
		}
		return queues.err
	})
	if err != nil {
		return err
	}
	_, err = l.Store.Commit(ctx, append(ops, queues.ops...)...)
	return err
}

// A sweep prunes a memory store by itself. It belongs to the store, which may
// outlive any number of gates, but does not keep it alive.
type sweep struct {
	memory    weak.Pointer[store.Memory]
	retention time.Duration
}

var scheduled sync.Map // of sweeps

// schedule sees to it that s runs for as long as there is something to prune.
func (s sweep) schedule(lost func(context.Context, Loss)) {
	if s.retention == 0 {
		return
	}
	if _, already := scheduled.LoadOrStore(s, true); already {
		return
	}
	time.AfterFunc(max(s.retention/8, time.Second), func() {
		scheduled.Delete(s)
		if memory := s.memory.Value(); memory != nil {
			l := New(Config{Store: memory, Lost: lost})
			if _, left, err := l.Prune(context.Background(), s.retention); left > 0 || err != nil {
				s.schedule(lost)
			}
		}
	})
}
