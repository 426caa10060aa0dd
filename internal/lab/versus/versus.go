// Package versus times several things in one run, so that their ratios hold
// on a machine whose speed drifts.
package versus

import (
	"runtime"
	"testing"
	"time"
)

// A Side is one of the things compared.
type Side struct {
	Name string
	// Before, if set, prepares each lap, and is not timed.
	Before func()
	// Lap does Ops operations.
	Lap func()
	Ops int
}

// Run gives each side a lap in turn. It reports each one's mean time per
// operation, and the first one's divided by each other's. A median would be
// steadier, but would leave out the garbage collector.
func Run(b *testing.B, sides ...Side) {
	spent := make([]float64, len(sides))
	runtime.GC()
	for b.Loop() {
		for i, side := range sides {
			if side.Before != nil {
				side.Before()
			}
			start := time.Now()
			side.Lap()
			spent[i] += float64(time.Since(start)) / float64(side.Ops)
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, side := range sides {
		if b.ReportMetric(spent[i]/float64(b.N), side.Name+"-ns"); i > 0 {
			b.ReportMetric(spent[0]/spent[i], sides[0].Name+"/"+side.Name)
		}
	}
}

// Repeat returns a Side whose lap is n calls of op.
func Repeat(name string, n int, op func(i int)) Side {
	next := 0
	return Side{Name: name, Ops: n, Lap: func() {
		for range n {
			op(next)
			next++
		}
	}}
}

// Must returns v, and panics on an error. It costs a timed loop less than testify does.
func Must[T any](v T, err error) T {
	Check(err)
	return v
}

// Check panics on an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
