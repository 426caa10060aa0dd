package ledger

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/internal/invoke"
	"github.com/toolgate/toolgate/store"
)

// guarded is a Store whose panics are errors, and whose errors say where they come from.
type guarded struct{ inner store.Store }

func guard(fn func() error) error {
	if err := invoke.Safely(fn); err != nil {
		return fmt.Errorf("toolgate: store: %w", err)
	}
	return nil
}

func (g guarded) Get(ctx context.Context, keys ...string) (rows []store.Record, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = guard(func() error {
		rows, err = g.inner.Get(ctx, keys...)
		return err
	})
	return rows, err
}

func (g guarded) List(ctx context.Context, prefix, after string, limit int) (rows []store.Record, err error) {
	err = guard(func() error {
		rows, err = g.inner.List(ctx, prefix, after, limit)
		return err
	})
	return rows, err
}

func (g guarded) Commit(ctx context.Context, ops ...store.Op) (version store.Version, err error) {
	err = guard(func() error {
		version, err = g.inner.Commit(ctx, ops...)
		return err
	})
	return version, err
}
