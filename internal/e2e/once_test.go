//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TOOLGATE_RACES sets how often each story is raced.
func TestRacingProcessesHaveOneEffectEach(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, w world) {
		f, h := w.fleet(t), w.open(t)
		var sessions []string
		var busy int
		rounds := setting(t, "TOOLGATE_RACES", 5)
		for i := range rounds * len(storyNames) {
			id := fmt.Sprint(storyNames[i%len(storyNames)], "-", i)
			if sessions = append(sessions, id); storyOf(id) == "deferred" {
				require.NoError(t, h.play(t.Context(), id, 4)) // up to its last prompt, as a user has only one at a time
			}
			for _, o := range f.all(func(int) command { return command{Do: "play", Session: id} }) {
				require.Empty(t, o.Err, id)
				busy += o.Busy
			}
		}
		require.Empty(t, h.check(t, sessions...))
		v := h.gather(t)
		assert.Len(t, v.effects, 6*rounds)
		assert.Len(t, v.acks, 6*rounds)
		assert.Empty(t, v.unknown)

		winners := map[int]bool{}
		for _, e := range w.effects(t) {
			winners[e.Process] = true
		}
		t.Logf("%d effects by %d processes, which met ErrBusy %d times", len(v.effects), len(winners), busy)
	})
}
