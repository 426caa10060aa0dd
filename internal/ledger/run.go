package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/toolgate/toolgate/internal/loop"
)

var errNoRun = fmt.Errorf("%w: Request.Messages is empty, and the session has no Run to continue; "+
	"if it was paused by Execute, or deferred, call Resume", ErrNotFound)

// A lease says who is continuing a session's Run. Without one, two workers
// would each go on with the model, and each act on what it says. One that has
// run out marks a Run that somebody must continue again.
type lease struct {
	Session  Session `json:"session"`
	PromptNo int     `json:"prompt"`
	Holder   int     `json:"holder"`
	Until    int     `json:"until"`
	Tries    int     `json:"tries"` // in a row that did not end the Run
}

// A Run that fails is ready again at once, then after pauses that double from
// Grace on, and after this many tries only by hand: its fault may never clear.
const maxTries = 10

func (held *lease) due(now time.Time, grace time.Duration) bool {
	if held.Tries >= maxTries {
		return false
	}
	doublings := max(held.Tries-1, 0)
	pause := (grace << doublings) - grace
	return held.Until <= millis(now.Add(-pause))
}

// A Continuation is a stored Run that this process has taken up.
type Continuation struct {
	Turn    *Turn  // the last one that the Run stored
	Request []byte // that led to it

	ledger *Ledger
	lease  lease
	stop   func()
}

// Continue takes up a session's Run. The context that it returns ends if the
// lease is lost. Unless there is an error, the caller must call End.
func (l *Ledger) Continue(ctx context.Context, s Session) (context.Context, *Continuation, error) {
	t := l.NewTurn(s)
	t.resumed = true
	if err := t.attach(ctx, t.keys.run(), t.keys.lease(), t.keys.waiting()); errors.Is(err, errNotBegun) {
		return nil, nil, errNoRun
	} else if err != nil {
		return nil, nil, err
	}
	c := &Continuation{Turn: t, ledger: l}
	t.Under = c
	err := t.run(ctx, func() error {
		var held lease
		if t.loadHead(); t.head.Run == "" {
			return errNoRun
		}
		if t.load(t.keys.lease(), &held); held.Until > millis(t.now) {
			return ErrBusy
		}
		if err := cmp.Or(t.checkListed(), s.succeeds(held.Session)); err != nil {
			return err
		}
		t.key, c.Request = t.head.Run, t.get(t.keys.run())
		if held.PromptNo != t.head.PromptNo {
			held.Tries = 0
		}
		c.lease = lease{s, t.head.PromptNo, rand.Int(), millis(t.now.Add(l.Grace)), held.Tries + 1} //nolint:gosec // it must be unique, not secret
		t.save(t.keys.lease(), c.lease)
		if held.Tries > 0 {
			t.head.Prompt.News++ // the model has lost the reads of the last try, so repeating them is no loop
		}
		t.saveHead()
		return nil
	})
	if err != nil {
		return nil, nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer cancel()
		c.renew(ctx)
	}()
	c.stop = func() { cancel(); <-stopped }
	if err := t.reload(ctx); err != nil {
		c.End(ctx, err)
		return nil, nil, err
	}
	return ctx, c, nil
}

// renew extends the lease until ctx ends or another process has it.
func (c *Continuation) renew(ctx context.Context) {
	for tick := time.Tick(c.ledger.Grace / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		err := c.change(ctx, func(t *Turn, held *lease) {
			held.Until = millis(t.now.Add(c.ledger.Grace))
			t.save(t.keys.lease(), held)
		})
		if errors.Is(err, ErrBusy) {
			return
		}
	}
}

// End gives up the lease, given the error with which the Run stopped. After
// a fault that may clear, the Run is left for Ready to find. If the Store
// cannot be told, the lease runs out to the same effect.
func (c *Continuation) End(ctx context.Context, cause error) {
	c.stop()
	_ = c.change(context.WithoutCancel(ctx), func(t *Turn, held *lease) {
		over := errors.Is(cause, loop.ErrBudget) || errors.Is(cause, loop.ErrLoop)
		t.loadHead()
		current := t.head.PromptNo == held.PromptNo
		if t.head.Open != "" || errors.Is(cause, ErrHalted) || errors.Is(cause, ErrBusy) {
			held.Tries-- // only what keeps the model from answering counts
		}
		if held.Until = millis(t.now); cause != nil && current && !over && !errors.Is(cause, ErrPaused) {
			t.save(t.keys.lease(), held)
			return
		}
		t.delete(t.keys.lease())
		if over && current {
			t.dropRun()
			t.saveHead()
		}
	})
}

// checkLease stops a step of a Run that another process has taken over, or that a new prompt has ended.
func (t *Turn) checkLease() {
	if t.Under == nil {
		return
	}
	var held lease
	t.load(t.keys.lease(), &held)
	if t.hold(t.keys.lease()); held.Holder != t.Under.lease.Holder || held.PromptNo != t.head.PromptNo {
		t.fail(fmt.Errorf("%w: this Run has been taken over, or a new prompt has begun", ErrBusy))
	}
}

// change runs fn as a transaction, or returns ErrBusy if the lease is no longer ours.
func (c *Continuation) change(ctx context.Context, fn func(*Turn, *lease)) error {
	t := c.ledger.NewTurn(c.lease.Session)
	defer t.Release()
	return t.run(ctx, func() error {
		var held lease
		if t.load(t.keys.lease(), &held); held.Holder != c.lease.Holder {
			return ErrBusy
		}
		fn(t, &held)
		return nil
	})
}

// unfinishedRuns returns the sessions whose Run was taken up and then left.
func (l *Ledger) unfinishedRuns(ctx context.Context) (sessions []Session, err error) {
	leases, err := all[lease](ctx, l, leasePrefix)
	if err != nil {
		return nil, err
	}
	for _, held := range leases {
		if !held.due(time.Now(), l.Grace) {
			continue
		}
		t := l.NewTurn(held.Session)
		if err := t.attach(ctx); err != nil && !Misused(err) {
			return nil, err
		}
		if h := &t.head; h.Run != "" && h.Open == "" && h.PromptNo == held.PromptNo && !t.stopped(nil) {
			sessions = append(sessions, held.Session)
		}
	}
	return sessions, nil
}

// saveRun keeps the request that led to this turn, if a Run made it.
func (t *Turn) saveRun() {
	if t.Request == nil {
		if t.head.Run != t.key {
			t.dropRun() // the host has gone on by hand
		}
		return
	}
	request, err := t.Request()
	t.fail(err)
	t.put(t.keys.run(), request)
	t.head.Run = t.key
}

func (t *Turn) dropRun() {
	if t.head.Run != "" {
		t.delete(t.keys.run())
		t.head.Run = ""
	}
}
