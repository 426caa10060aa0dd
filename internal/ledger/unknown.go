package ledger

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/loop"
)

// An Unknown is a change that started, and that nobody saw end.
type Unknown struct {
	ID       string    `json:"id"`
	Session  Session   `json:"session"`
	Turn     string    `json:"turn"`
	CallID   string    `json:"call_id"`
	Tool     string    `json:"tool"`
	Args     string    `json:"args"` // with secrets masked
	Digest   string    `json:"digest"`
	Key      string    `json:"key"`
	Approval string    `json:"approval,omitempty"`
	Since    time.Time `json:"since"`
	Memo     string    `json:"memo"`
	Charges  []charge  `json:"charges,omitempty"`
}

func (t *Turn) unknown(c *Call) Unknown {
	return Unknown{
		ID: t.callName(c), Session: t.session, Turn: t.Name, CallID: c.ID, Tool: c.Tool, Args: cmp.Or(c.Shown, c.Args),
		Digest: c.Digest, Key: c.Key, Approval: c.Approval, Since: t.now, Memo: c.Memo, Charges: c.Charges,
	}
}

func (t *Turn) saveUnknown(c *Call) {
	u := t.unknown(c)
	t.save(unknownKey(t.session.Tenant, u.ID), u)
	t.head.Unknown++
}

// Unknowns returns a tenant's unsettled calls, with those of dead processes.
func (l *Ledger) Unknowns(ctx context.Context, tenant string) ([]Unknown, error) {
	if err := l.eachWaiting(ctx, nil); err != nil {
		return nil, err
	}
	return all[Unknown](ctx, l, unknownKey(tenant, ""))
}

// Settle records whether an unknown call took effect, once audit has agreed.
// If it did not, it may be tried again under the same idempotency key.
func (l *Ledger) Settle(ctx context.Context, tenant, id string, happened bool, audit func(Unknown) error) error {
	return l.transact(ctx, func(x *tx) error {
		var u Unknown
		if !x.load(unknownKey(tenant, id), &u) {
			return fmt.Errorf("%w: this tenant has no such unsettled call", ErrNotFound)
		}
		x.delete(unknownKey(tenant, id))

		var h head
		headKey := sessionKeys(segment(u.Session.ID)).head()
		x.fail(h.decode(x.get(headKey)))
		h.Unknown--
		h.Touched = millis(x.now)
		x.put(headKey, h.encode())

		m := x.memo(u.Memo, h.PromptNo)
		m.Unknown--
		m.Succeeded, m.Trace = m.Succeeded || happened, loop.Trace{}
		if !happened {
			m.RetryKey = u.Key
			x.refund(u.Charges)
		}
		x.saveMemo(u.Memo, m)
		if x.err != nil {
			return x.err
		}
		return audit(u)
	})
}
