//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/store"
)

var update = flag.Bool("update", false, "write testdata/format1.txt afresh, which no release after the first may do")

// format1 has a line for each record of a Store: its key and value, quoted as in Go.
const format1 = "testdata/format1.txt"

// onStore returns a host on a Store of the test's.
func onStore(t *testing.T, db store.Store) *host {
	h := &host{world: newWorld(t)}
	require.NoError(t, h.build(db))
	t.Cleanup(func() { require.NoError(t, h.close()) })
	return h
}

// dump returns the records of db.
func dump(t *testing.T, db store.Store) (text []byte) {
	records, err := db.List(t.Context(), "", "", 1000)
	require.NoError(t, err)
	for _, r := range records {
		text = fmt.Appendf(text, "%+q %+q\n", r.Key, r.Value)
	}
	return text
}

func writeFormat1(t *testing.T) {
	db := store.NewMemory()
	h := onStore(t, db)
	a := h.actor(t)

	a.must("begin", "unknown")
	a.expect(propose("unknown", "hang", 10), "", toolgate.CodeOutcomeUnknown)
	a.pause("paused")
	require.NoError(t, h.vote(t.Context(), "paused", true, voters[0]))
	a.pause("deferred")
	_, err := h.gate.Defer(t.Context(), session("deferred"))
	require.NoError(t, err)
	a.pauseRun("run")
	a.must("approve", "run")
	a.must("begin", "quota")
	a.expect(propose("quota", "tip", 60), "", toolgate.CodeOK)
	a.must("begin", "exposed")
	a.expect(propose("exposed", "mail", 0), "", toolgate.CodeOK)
	a.must("begin", "halted")
	a.must("halt", "halted")

	a.must("begin", "crashed")
	h.watch = func(p phase, entering bool) { // the dump is taken while a change runs
		if p.Part == "handler" && entering {
			assert.NoError(t, os.WriteFile(format1, dump(t, db), 0o600))
		}
	}
	a.expect(propose("crashed", "pay", 10), "", toolgate.CodeOK)
}

// The clock of synctest always starts at the same time, so nothing in the dump expires.
func TestFormat1StillOpensAndFinishes(t *testing.T) {
	if *update {
		synctest.Test(t, writeFormat1)
	}
	synctest.Test(t, func(t *testing.T) {
		text, err := os.ReadFile(format1)
		require.NoError(t, err)
		db := store.NewMemory()
		for line := range strings.Lines(string(text)) {
			op := store.Op{Action: store.Put}
			_, err := fmt.Sscanf(line, "%q %q", &op.Key, &op.Value)
			require.NoError(t, err)
			_, err = db.Commit(t.Context(), op)
			require.NoError(t, err)
		}
		time.Sleep(time.Hour)
		h := onStore(t, db)
		a := h.actor(t)
		resume := func(id string) command { return command{Do: "resume", Session: id} }

		ready, err := h.admin.Ready(t.Context())
		require.NoError(t, err)
		require.Len(t, ready, 2)
		assert.ElementsMatch(t, []string{"crashed", "run"}, []string{ready[0].ID, ready[1].ID})
		a.expect(resume("crashed"), "", toolgate.CodeOutcomeUnknown)
		a.continueRun("run")

		asked := a.expect(resume("paused"), paused, toolgate.CodePendingApproval).Pending[0]
		require.Len(t, asked.Votes, 1)
		assert.Equal(t, person(voters[0]), asked.Votes[0].Approver)
		require.NoError(t, h.vote(t.Context(), "paused", true, voters[1]))
		assert.NoError(t, toolgate.CheckHistory(a.expect(resume("paused"), "", toolgate.CodeOK).Messages))

		a.expect(propose("deferred", "pay", 500), "", toolgate.CodePendingApproval) // joins its approval
		a.must("approve", "deferred")
		assert.NoError(t, toolgate.CheckHistory(a.expect(resume("deferred"), "", toolgate.CodeOK).Messages))

		a.expect(propose("unknown", "hang", 10), "", toolgate.CodeDuplicateCall)
		unknown := h.gather(t).unknown
		require.Len(t, unknown, 2)
		require.NoError(t, h.admin.Settle(t.Context(), unknown["unknown"].ID, person("operator"), true))
		require.NoError(t, h.admin.Settle(t.Context(), unknown["crashed"].ID, person("operator"), false))
		a.expect(propose("crashed", "pay", 10), "", toolgate.CodeOK)

		a.expect(propose("quota", "tip", 41), "", toolgate.CodeDeniedByPolicy)
		a.expect(propose("quota", "tip", 40), "", toolgate.CodeOK)

		a.expect(propose("exposed", "pay", 10), "", toolgate.CodeOK)
		a.expect(payMallory("exposed"), paused, toolgate.CodePendingApproval)

		a.expect(propose("halted", "pay", 10), "a drill", toolgate.CodeHalted)
		a.must("lift", "halted")
		a.expect(propose("halted", "pay", 10), "", toolgate.CodeOK)

		assert.Equal(t, []string{"run", "paused", "deferred", "crashed", "quota", "exposed", "halted"}, h.paid(t))
		time.Sleep(72 * time.Hour)
		pruned, err := h.admin.Prune(t.Context(), time.Hour)
		require.NoError(t, err)
		assert.Equal(t, 8, pruned)
	})
}
