package auditlog

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
)

var testKey = []byte("a key for tests alone")

// change is an event that waits for the disk, and read one that does not.
func change(id string) toolgate.Event {
	return toolgate.Event{
		Time: time.Now().UTC(), Kind: toolgate.EventDecision, Tenant: "acme", Agent: "support", User: "customer", Session: "s1",
		Turn: "QF2ZL7XKD4M6WBN3HTRC-1", CallID: id, Tool: "refund", Risk: "write", Digest: "5f0c2e8a7b9d41366a1e0c4f8d2b7e93",
		Decision: "allow", Rule: "small-refunds", Policy: "9c41e07b2a6d5f38",
	}
}

func read(id string) toolgate.Event {
	e := change(id)
	e.Tool, e.Risk = "get_order", "read"
	return e
}

func record(t require.TestingT, l *Log, events ...toolgate.Event) {
	for _, e := range events {
		require.NoError(t, l.Audit(context.Background(), e))
	}
}

// callIDs returns the CallID of each event in dir.
func callIDs(t require.TestingT, dir string) (ids []string) {
	for r, err := range Records(dir) {
		require.NoError(t, err)
		ids = append(ids, r.CallID)
	}
	return ids
}

func verify(t require.TestingT, dir string, o Options) Report {
	report, err := Verify(dir, o)
	require.NoError(t, err)
	return report
}

func fault(t require.TestingT, dir string, o Options) *Fault {
	report, err := Verify(dir, o)
	var f *Fault
	require.ErrorAs(t, err, &f)
	require.Zero(t, report)
	return f
}

// files are the lines of a log, each with its end, by file name.
type files map[string][]string

func load(t require.TestingT, dir string) files {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	require.NoError(t, err)
	f := files{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			f[filepath.Base(path)] = append(f[filepath.Base(path)], line)
		}
	}
	return f
}

// save makes dir hold f and nothing else.
func (f files) save(t require.TestingT, dir string) {
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.Mkdir(dir, 0o700))
	for name, lines := range f {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(lines, "")), 0o600))
	}
}

// A disk stands between a Log and its real files. It asks its hook before each
// operation, and fails as Linux does: a write by half, and a sync by dropping
// the pages that were waiting.
type disk struct {
	mu    sync.Mutex
	hook  func(op string) error
	syncs int
}

func openOn(t require.TestingT, dir string, c Config) (*Log, *disk) {
	l, err := Open(dir, c)
	require.NoError(t, err)
	d := &disk{}
	l.create = func(path string) (file, error) {
		if err := d.ask("create"); err != nil {
			return nil, err
		}
		f, err := createFile(path)
		return &diskFile{file: f, disk: d}, err
	}
	return l, d
}

func (d *disk) setHook(hook func(op string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

func (d *disk) fail(failing string, err error) {
	d.setHook(func(op string) error {
		if op == failing {
			return err
		}
		return nil
	})
}

func (d *disk) ask(op string) error {
	d.mu.Lock()
	hook := d.hook
	if op == "sync" {
		d.syncs++
	}
	d.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(op)
}

func (d *disk) synced() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

type diskFile struct {
	file
	disk    *disk
	durable int64
}

func (f *diskFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.disk.ask("write"); err != nil {
		n, _ := f.file.WriteAt(p[:len(p)/2], offset)
		return n, err
	}
	return f.file.WriteAt(p, offset)
}

func (f *diskFile) Truncate(size int64) error {
	if err := f.disk.ask("truncate"); err != nil {
		return err
	}
	return f.file.Truncate(size)
}

func (f *diskFile) Sync() error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := f.disk.ask("sync"); err != nil {
		_, _ = f.file.WriteAt(make([]byte, info.Size()-f.durable), f.durable)
		return err
	}
	f.durable = info.Size()
	return nil
}
