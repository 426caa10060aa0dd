package invoke

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var errStop = errors.New("stop")

func never(context.Context) error { return nil }

func TestAFunctionThatIgnoresItsContextIsLeftBehind(t *testing.T) {
	const long = time.Hour
	for name, c := range map[string]struct {
		timeout, cancelAt, stopAt time.Duration
		took                      time.Duration
		err, seen                 error // by the caller, and by the function when it looks at last
	}{
		"before the first poll": {interval / 2, long, long, interval / 2, context.DeadlineExceeded, context.DeadlineExceeded},
		"between polls":         {5 * interval / 2, long, long, 5 * interval / 2, context.DeadlineExceeded, context.DeadlineExceeded},
		"past already":          {-time.Second, long, long, 0, context.DeadlineExceeded, context.DeadlineExceeded},
		"cancelled at once":     {long, interval / 2, long, interval / 2, context.Canceled, context.Canceled},
		"cancelled later":       {long, 5 * interval / 2, long, 5 * interval / 2, context.Canceled, context.Canceled},
		"stopped":               {long, long, 5 * interval / 2, 3 * interval, errStop, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer time.AfterFunc(c.cancelAt, cancel).Stop()
				start, seen := time.Now(), make(chan error)
				stop := func(context.Context) error {
					if time.Since(start) > c.stopAt {
						return errStop
					}
					return nil
				}
				_, err := Limited(ctx, c.timeout, stop, func(ctx context.Context) (int, error) {
					time.Sleep(time.Minute)
					seen <- ctx.Err()
					return 1, nil
				})
				assert.Equal(t, c.took, time.Since(start))
				assert.ErrorIs(t, err, ErrInterrupted)
				assert.ErrorIs(t, err, c.err)
				assert.Equal(t, c.seen, <-seen)
			})
		})
	}
}

// A slowParent ends a moment before its children do, as every context does.
type slowParent struct{ context.Context }

func (slowParent) Value(any) any { return nil }

func (p slowParent) AfterFunc(f func()) func() bool {
	return context.AfterFunc(p.Context, func() { time.AfterFunc(time.Millisecond, f) })
}

func TestAnInterruptionNamesWhatEndedTheParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(interval/2, cancel)
		_, err := Limited(slowParent{ctx}, time.Minute, never, func(ctx context.Context) (int, error) {
			<-ctx.Done()
			return 0, errStop
		})
		assert.ErrorIs(t, err, ErrInterrupted)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestTheContextIsLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		start := time.Now()
		_, err := Limited(context.WithValue(t.Context(), key{}, "v"), time.Second, never, func(ctx context.Context) (int, error) {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, start.Add(time.Second), deadline)
			assert.Equal(t, "v", ctx.Value(key{}))
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
			assert.Equal(t, context.DeadlineExceeded, context.Cause(child))
			return 0, child.Err()
		})
		assert.ErrorIs(t, err, ErrInterrupted)
		synctest.Wait()

		kept, err := Limited(t.Context(), time.Second, never, func(ctx context.Context) (context.Context, error) { return ctx, nil })
		require.NoError(t, err)
		assert.Equal(t, context.Canceled, kept.Err(), "it ends with its function")
	})
}

func TestAFunctionThatDoesNotReturnIsInterrupted(t *testing.T) {
	for want, end := range map[string]func(){"panic: oops": func() { panic("oops") }, "Goexit": runtime.Goexit} {
		_, err := Limited(t.Context(), time.Minute, never, func(context.Context) (int, error) { end(); return 1, nil })
		assert.ErrorIs(t, err, ErrInterrupted)
		assert.ErrorContains(t, err, want)
	}
}
