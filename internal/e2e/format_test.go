//go:build linux

package e2e

import (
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

// format1 has a line for each record of a Store: its key and value, quoted as in Go.
// Every later release must finish its sessions, so never edit it. Each is named
// for its state; "crashed" was dumped while its payment ran.
const format1 = "testdata/format1.txt"

// The clock of synctest always starts at the same time, so nothing in the dump expires.
func TestFormat1StillOpensAndFinishes(t *testing.T) {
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
		h := &host{world: newWorld(t)}
		require.NoError(t, h.build(db))
		t.Cleanup(func() { require.NoError(t, h.close()) })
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
