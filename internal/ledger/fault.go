package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/code"
)

// Abort ends work on a turn after a fault. A call that ran keeps its outcome,
// and one that was only claimed gets its approval and quota back. The rest
// are cancelled, unless the host can Resume them: then they go on waiting.
//
// If the Store cannot be told, the calls are answered all the same, and the
// Store is told as soon as it can be.
func (t *Turn) Abort(ctx context.Context) {
	if t.closed || t.abort(context.WithoutCancel(ctx)) == nil {
		return
	}
	for c := range t.unanswered {
		if !c.Changes {
			c.Outcome = Outcome{} // nothing has noted that its text is untrusted
		}
	}
	if t.stored || t.tried != 0 {
		t.ledger.saveLater(t)
	}
	cancelled := Refusal{Code: code.Cancelled}
	if !t.started {
		// For all that can be told, the reply is one that has run before.
		cancelled.Hint = "This attempt ran nothing, because of a fault on the host."
	}
	for c := range t.unanswered {
		switch {
		case c.Running && c.Outcome.Code != "":
			c.Code, c.Content = c.Outcome.Code, c.Outcome.Content
		case !t.resumed:
			c.Code, c.Content = code.Cancelled, cancelled.Content()
		}
	}
}

func (t *Turn) abort(ctx context.Context) error {
	if err := t.reclaim(ctx); err != nil || !t.started {
		return cmp.Or(err, errNotStarted)
	}
	err := t.advance(ctx, func() {
		for c := range t.unanswered {
			if c.Running && c.Outcome.Code != "" {
				t.conclude(c, c.Outcome)
			} else if c.Running {
				t.release(c)
			}
		}
		if t.deadline = 0; !t.resumed {
			t.cancelRest()
		}
	})
	if errors.Is(err, ErrMoved) {
		return nil
	}
	return err
}

var errNotStarted = errors.New("toolgate: nothing of the turn was recorded")

// reclaim catches up with a commit that was reported as failed, but took
// effect. Otherwise its claim would look like another process's, and end as an
// unknown outcome though we know that it never started.
func (t *Turn) reclaim(ctx context.Context) error {
	if t.tried == 0 || t.tried == t.step {
		return nil
	}
	t.forget()
	return t.run(ctx, func() error {
		if t.loadHead(); t.head.Step == t.tried && t.head.Open != "" {
			adopted := t.adopted
			t.key = t.head.Open
			t.loadTurn()
			t.adopted = adopted
		}
		return nil
	})
}

// unsaved is a turn whose end could not be recorded.
type unsaved struct {
	mu   sync.Mutex
	turn *Turn
}

// saveLater keeps trying to record the end of t, for a day.
func (l *Ledger) saveLater(t *Turn) {
	clone := *t
	clone.Calls, clone.undo, clone.ops, clone.rows, clone.wanted = slices.Clone(t.Calls), nil, nil, nil, nil
	id, since, u := t.session.ID, time.Now(), &unsaved{turn: &clone}
	l.unsaved.Store(id, u)

	var try func()
	try = func() {
		if waited := time.Since(since); l.flush(context.Background(), id) != nil && waited < 24*time.Hour {
			time.AfterFunc(time.Second+waited/100, try)
			return
		}
		l.unsaved.CompareAndDelete(id, u)
	}
	time.AfterFunc(time.Second, try)
}

// flush records the end of a session's turn, if that is outstanding.
func (l *Ledger) flush(ctx context.Context, id string) error {
	v, ok := l.unsaved.Load(id)
	if !ok {
		return nil
	}
	u := v.(*unsaved)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.turn != nil {
		if err := u.turn.abort(ctx); err != nil && !errors.Is(err, ErrBusy) && !errors.Is(err, errNotStarted) && !Misused(err) {
			return err
		}
		u.turn = nil
	}
	l.unsaved.CompareAndDelete(id, u)
	return nil
}

// A Loss is a call that was answered because its process was taken for dead.
type Loss struct {
	Unknown
	Code    string
	Started bool
}

// reap takes the process behind a session's lapsed turn for dead: what it was
// running has an unknown outcome. The turn stays open, for anyone to collect.
func (l *Ledger) reap(ctx context.Context, s Session) error {
	t := l.NewTurn(s)
	var lost []Loss
	err := t.run(ctx, func() error {
		lost, t.undo = nil, nil
		if t.loadHead(); !t.head.lapsed(t.now) {
			return nil
		}
		t.key = t.head.Open
		t.loadTurn()
		for c := range t.unanswered {
			switch {
			case c.Running:
				r := Refusal{Code: code.Timeout}
				if c.Changes {
					r.Code = code.OutcomeUnknown
				}
				// The host may have been given a result that was never recorded.
				t.conclude(c, Outcome{Code: r.Code, Content: r.Content(), Spoke: c.Changes})
			case t.head.Paused:
				continue
			default:
				// The model may have been told that it was cancelled, so it must not run.
				t.dismiss(c, Refusal{Code: code.Cancelled})
			}
			lost = append(lost, Loss{t.unknown(c), c.Code, c.Started})
		}
		t.persist(true)
		t.saveHead()
		return nil
	})
	if err == nil && l.Lost != nil {
		for _, loss := range lost {
			l.Lost(ctx, loss)
		}
	}
	return err
}
