package speed

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/lab/versus"
	"github.com/toolgate/toolgate/store"
)

func heap() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// What a 100 MB result adds to the memory that the handler has taken already.
func BenchmarkHugeResult(b *testing.B) {
	huge := strings.Repeat("0123456789", 10_000_000)
	gate := newGate(toolgate.Config{}, tool("read", toolgate.Read, map[string]any{"body": huge}))
	session := begin(gate, "chat")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		run(gate, session, numbered(i, "read"))
	}
}

// A million sessions of one prompt and one read: what each takes while it is
// idle, content and all, and what is left once the gate has pruned them by itself.
func BenchmarkMillionSessions(b *testing.B) {
	const sessions, retention = 1_000_000, time.Minute
	for b.Loop() {
		memory := store.NewMemory()
		gate := newGate(toolgate.Config{Store: memory, Retention: retention}, tool("read", toolgate.Read, result))
		before := heap()
		start := time.Now()
		for n := range sessions {
			run(gate, begin(gate, strconv.Itoa(n)), numbered(n, "read"))
		}
		full := heap()
		if time.Since(start) > retention {
			b.Fatal("pruning began before all sessions were made")
		}
		for len(versus.Must(memory.List(ctx, "", "", 2))) > 1 {
			time.Sleep(time.Second)
		}
		after := heap()
		b.ReportMetric((full-before)/sessions, "B/idle-session")
		b.ReportMetric((after-before)/1024, "KiB-left")
		runtime.KeepAlive(gate)
	}
}
