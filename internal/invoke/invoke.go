// Package invoke runs the host's code so that it can neither hang nor crash the gate.
package invoke

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// ErrInterrupted is wrapped by the error for a function that did not end by
// itself: it panicked, or was given up on and may still be running.
var ErrInterrupted = errors.New("interrupted")

// interval is how often Limited asks whether to stop.
const interval = 250 * time.Millisecond

// Safely calls fn and turns a panic into an error.
func Safely(fn func() error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("%w: panic: %v\n%s", ErrInterrupted, v, debug.Stack())
		}
	}()
	return fn()
}

// Limited calls fn and waits until it returns, the timeout passes, ctx ends
// or stop returns an error. It does not wait for fn to notice. An error that
// fn returns once its context has ended counts as an interruption.
func Limited[T any](ctx context.Context, timeout time.Duration, stop func(context.Context) error, fn func(context.Context) (T, error)) (T, error) {
	t := &task[T]{ctx: lazyContext{parent: ctx, deadline: time.Now().Add(timeout)}, done: make(chan struct{}, 1)}
	defer t.ctx.end()
	go t.run(fn)

	tick := time.NewTimer(min(interval, timeout))
	defer tick.Stop()
	var none T
	for ended := ctx.Done(); ; {
		select {
		case <-t.done:
			if t.err != nil && t.ctx.Err() != nil {
				return none, fmt.Errorf("%w: %w: %w", ErrInterrupted, t.ctx.Err(), t.err)
			}
			return t.value, t.err
		case <-ended: // a parent ends a moment before its child
			if ended = t.ctx.Done(); t.ctx.Err() != nil && len(t.done) == 0 {
				return none, fmt.Errorf("%w: %w", ErrInterrupted, t.ctx.Err())
			}
		case <-tick.C:
			if ended = t.ctx.Done(); t.ctx.Err() != nil {
				continue
			}
			if err := stop(&t.ctx); err != nil && len(t.done) == 0 {
				return none, fmt.Errorf("%w: %w", ErrInterrupted, err)
			}
			tick.Reset(interval)
		}
	}
}

// A task is a function on a goroutine of its own, which can be left behind.
type task[T any] struct {
	ctx   lazyContext
	done  chan struct{}
	value T
	err   error
}

func (t *task[T]) run(fn func(context.Context) (T, error)) {
	growStack(0)
	defer func() { t.done <- struct{}{} }()
	t.err = errExited
	t.err = Safely(func() (err error) {
		t.value, err = fn(&t.ctx)
		return err
	})
}

var errExited = fmt.Errorf("%w: runtime.Goexit was called", ErrInterrupted)

// growStack enlarges a new goroutine's stack while there is nothing on it.
// Left to itself, it would be copied two or three times in mid-call.
//
//go:noinline
func growStack(i int) byte {
	var frame [4 << 10]byte
	return frame[i]
}
