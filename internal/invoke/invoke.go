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
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		growStack(0)
		o := outcome{err: errExited}
		defer func() { done <- o }()
		o.err = Safely(func() (err error) {
			o.value, err = fn(ctx)
			return err
		})
	}()

	tick := time.NewTicker(interval)
	defer tick.Stop()
	var none T
	for {
		select {
		case o := <-done:
			if o.err != nil && ctx.Err() != nil {
				return none, fmt.Errorf("%w: %w: %w", ErrInterrupted, ctx.Err(), o.err)
			}
			return o.value, o.err
		case <-ctx.Done():
			if len(done) == 0 {
				return none, fmt.Errorf("%w: %w", ErrInterrupted, ctx.Err())
			}
		case <-tick.C:
			if err := stop(ctx); err != nil && len(done) == 0 {
				return none, fmt.Errorf("%w: %w", ErrInterrupted, err)
			}
		}
	}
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
