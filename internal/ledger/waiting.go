package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/store"
)

// A listing is the record of a session that may have an open turn or deferred calls.
type listing struct {
	Session
	// The session cannot move on while its head has this Open and all of these
	// approvals are pending. Knowing that spares a sweep three reads of each.
	Open  string   `json:"open,omitempty"`
	Waits []string `json:"waits,omitempty"`
}

// enlist puts the session where sweeps look. It stays there until the model
// is done, which spares each further change two writes.
func (t *Turn) enlist(open string, waits ...string) {
	t.head.Listed = true
	t.save(t.keys.waiting(), listing{t.session, open, waits})
}

// checkListed fails if the session lacks something that it was listed with.
func (t *Turn) checkListed() error {
	var found listing
	t.load(t.keys.waiting(), &found)
	return cmp.Or(t.err, t.session.succeeds(found.Session))
}

func (t *Turn) delist() {
	if h := &t.head; h.Listed && h.Open == "" && h.Deferred == 0 {
		h.Listed = false
		t.delete(t.keys.waiting())
	}
}

// eachWaiting reaps the dead among the listed sessions. It calls fn, if there
// is one, with each that has idle calls and is not known to wait for people.
func (l *Ledger) eachWaiting(ctx context.Context, fn func(*Turn) error) error {
	return l.pages(ctx, waitingPrefix, func(page []store.Record) error {
		listings, err := l.stalled(ctx, page, fn != nil)
		if err != nil {
			return err
		}
		sessions, err := l.unblocked(ctx, listings)
		if err != nil {
			return err
		}
		for _, s := range sessions {
			t := l.NewTurn(s)
			if err = t.attach(ctx); err == nil && fn != nil {
				err = fn(t)
			}
			if err != nil && !errors.Is(err, ErrBusy) && !Misused(err) {
				return err
			}
		}
		return nil
	})
}

// stalled returns the listings whose process has died and, with idle, those
// whose calls nobody is working on. They keep their Waits only if those apply.
func (l *Ledger) stalled(ctx context.Context, page []store.Record, idle bool) (listings []listing, err error) {
	keys := make([]string, len(page))
	for i, r := range page {
		keys[i] = sessionKeys(strings.TrimPrefix(r.Key, waitingPrefix)).head()
	}
	heads, err := l.Store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	for i, r := range page {
		var h head
		if err := h.decode(heads[i].Value); err != nil {
			return nil, err
		}
		if !h.lapsed(now) && (!idle || h.Deadline != 0 || h.Open == "" && h.Deferred == 0) {
			continue
		}
		var found listing
		if err := decode(r, &found); err != nil {
			return nil, err
		}
		if h.Open != found.Open || h.Deadline != 0 {
			found.Waits = nil
		}
		listings = append(listings, found)
	}
	return listings, nil
}

// unblocked returns the sessions of listings, less those whose Waits are all pending.
func (l *Ledger) unblocked(ctx context.Context, listings []listing) (sessions []Session, err error) {
	var keys []string
	for _, found := range listings {
		for _, id := range found.Waits {
			keys = append(keys, approvalKey(found.Tenant, id))
		}
	}
	records, err := l.Store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	for _, found := range listings {
		blocked := len(found.Waits) > 0
		for _, r := range records[:len(found.Waits)] {
			a, err := decodeApproval(r, now)
			if err != nil {
				return nil, err
			}
			blocked = blocked && a.Status == Pending
		}
		if records = records[len(found.Waits):]; !blocked {
			sessions = append(sessions, found.Session)
		}
	}
	return sessions, nil
}

// Ready returns the sessions that could move on: those with a turn or
// deferred calls that wait for nobody, and those with an unfinished Run.
func (l *Ledger) Ready(ctx context.Context) ([]Session, error) {
	runs, err := l.unfinishedRuns(ctx)
	if err != nil {
		return nil, err
	}
	ready := map[string]Session{}
	for _, s := range runs {
		ready[s.ID] = s
	}
	err = l.eachWaiting(ctx, func(t *Turn) error {
		ok, err := t.ready(ctx)
		if ok {
			ready[t.session.ID] = t.session
		}
		return err
	})
	return slices.SortedFunc(maps.Values(ready), func(a, b Session) int { return strings.Compare(a.ID, b.ID) }), err
}

func (t *Turn) ready(ctx context.Context) (bool, error) {
	if t.key = t.head.Open; t.key == "" {
		calls, _ := t.splitDeferred()
		return len(calls) > 0 && !t.stopped(calls), t.err
	}
	if err := t.reload(ctx); err != nil || t.closed {
		return false, err
	}
	pending, err := t.Pending(ctx)
	return err == nil && len(pending) == 0 && !t.stopped(t.Calls), err
}

// stopped reports whether a halt covers the session or an unanswered call.
// To resume it then would only spend its approvals.
func (t *Turn) stopped(calls []Call) bool {
	return t.halted(t.session, "") != nil ||
		slices.ContainsFunc(calls, func(c Call) bool { return c.Code == "" && t.halted(t.session, c.Tool) != nil })
}
