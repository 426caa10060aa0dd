package sqlite

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/store"
)

func TestWaitsForAnotherWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newPath(t)
		s := open(t, path)
		other, err := open(t, path).db.Begin()
		require.NoError(t, err)

		_, err = s.Get(t.Context(), "k")
		assert.NoError(t, err, "readers do not wait")

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = s.Commit(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)

		start := time.Now()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				_, err := s.Commit(t.Context())
				assert.ErrorContains(t, err, "locked for 30s")
			})
		}
		wg.Wait()
		assert.InDelta(t, 30, time.Since(start).Seconds(), 1, "queued writers share one limit")

		time.AfterFunc(time.Second, func() { assert.NoError(t, other.Rollback()) })
		put(t, s, "k", "v")
	})
}

// Real processes create the same new files at once, and add to a tally in each.
func TestProcessesShareNewFiles(t *testing.T) {
	const processes, files, steps = 6, 12, 5
	if dir := os.Getenv("TOOLGATE_TEST_CHILD"); dir != "" {
		_, err := io.ReadAll(os.Stdin) // the starting signal
		require.NoError(t, err)
		for i := range files {
			tally(t, filepath.Join(dir, strconv.Itoa(i)), steps)
		}
		return
	}

	dir := t.TempDir()
	wait, start, err := os.Pipe()
	require.NoError(t, err)
	defer wait.Close()
	var wg sync.WaitGroup
	for range processes {
		var output strings.Builder
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "TOOLGATE_TEST_CHILD="+dir)
		child.Stdin, child.Stdout, child.Stderr = wait, &output, &output
		require.NoError(t, child.Start())
		wg.Go(func() { assert.NoError(t, child.Wait(), &output) })
	}
	start.Close()
	wg.Wait()
	for i := range files {
		records, err := open(t, filepath.Join(dir, strconv.Itoa(i))).Get(t.Context(), "tally")
		require.NoError(t, err)
		assert.Len(t, records[0].Value, processes*steps)
	}
}

func tally(t *testing.T, path string, steps int) {
	s := open(t, path)
	defer s.Close()
	for steps > 0 {
		r, err := s.Get(t.Context(), "tally")
		require.NoError(t, err)
		_, err = s.Commit(t.Context(), store.Op{Action: store.Put, Key: "tally", Value: append(r[0].Value, '|'), Version: r[0].Version})
		if err == nil {
			steps--
		} else {
			require.ErrorIs(t, err, store.ErrConflict)
		}
	}
}
