package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// ErrStalled means that a provider stopped sending without hanging up.
var ErrStalled = errors.New("the provider stalled")

// A watch cancels a request that stalls. It travels in the request's context,
// so that NewClient's transport can tell it what go-openai hides: keep-alives,
// and the headers of a failed stream.
type watch struct {
	stall, queue time.Duration
	header       http.Header // of the response
	connected    atomic.Bool
	informed     atomic.Bool // the transport reports keep-alives
	begun        bool        // text has come, so the request is no longer queued

	silence *time.Timer // since the last byte
	waiting *time.Timer // since the last text
}

type watchKey struct{}

func newWatch(o FetchOptions, stream bool) *watch {
	stall, queue := 10*time.Minute, 30*time.Minute
	if stream {
		stall, queue = 3*time.Minute, 15*time.Minute
	}
	stall = cmp.Or(max(o.Stall, 0), stall)
	return &watch{stall: stall, queue: max(cmp.Or(max(o.Queue, 0), queue), stall)}
}

// start returns the context for the request, and a function that releases it.
func (w *watch) start(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	w.silence = time.AfterFunc(w.stall, func() { cancel(fmt.Errorf("%w: it sent nothing for %v", ErrStalled, w.stall)) })
	w.waiting = time.AfterFunc(w.queue, func() { cancel(fmt.Errorf("%w: it sent no text for %v", ErrStalled, w.queue)) })
	ctx = httptrace.WithClientTrace(context.WithValue(ctx, watchKey{}, w), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { w.connected.Store(true) },
		GotFirstResponseByte: func() {
			if !w.informed.Load() {
				w.silence.Stop() // what follows may be keep-alives that nobody reports
			}
		},
	})
	return ctx, func() {
		w.pause()
		cancel(nil)
	}
}

// alive notes bytes that bring the reply no further.
func (w *watch) alive() {
	if w.informed.Load() || w.begun {
		w.silence.Reset(w.stall)
	}
}

// progress notes more of the reply.
func (w *watch) progress() {
	w.begun = true
	w.silence.Reset(w.stall)
	w.waiting.Reset(w.queue)
}

// pause stops the clocks until the next progress.
func (w *watch) pause() {
	w.silence.Stop()
	w.waiting.Stop()
}
