package invoke

import (
	"context"
	"sync"
	"time"
)

// A lazyContext is context.WithDeadline, put off until it is first used. That
// spares a quick function a second timer.
type lazyContext struct {
	parent   context.Context
	deadline time.Time

	mu     sync.Mutex
	made   context.Context
	cancel context.CancelFunc
	ended  bool
}

func (c *lazyContext) Deadline() (time.Time, bool) { return c.get().Deadline() }
func (c *lazyContext) Done() <-chan struct{}       { return c.get().Done() }
func (c *lazyContext) Err() error                  { return c.get().Err() }
func (c *lazyContext) Value(key any) any           { return c.get().Value(key) }

func (c *lazyContext) get() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		if c.made, c.cancel = context.WithDeadline(c.parent, c.deadline); c.ended {
			c.cancel()
		}
	}
	return c.made
}

// end cancels the context.
func (c *lazyContext) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended = true; c.made != nil {
		c.cancel()
	}
}
