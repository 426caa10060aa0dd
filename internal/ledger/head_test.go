package ledger

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/toolgate/toolgate/internal/seeded"
)

// A field that is added to the head but not to its list fails this.
func TestHeadKeepsEveryField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[head]().Draw(t, "head")
		var got head
		require.NoError(t, got.decode(want.encode()))
		require.Equal(t, want, got)

		value := want.encode()
		require.ErrorIs(t, got.decode(value[:rapid.IntRange(1, len(value)-1).Draw(t, "cut")]), errDamaged)
	})
}

func TestMemoKeepsEveryField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[memo]().Draw(t, "memo")
		var x tx
		x.saveMemo("key", want)
		require.Equal(t, want, x.memo("key", want.PromptNo))
	})
}

func TestANewerHeadIsRefused(t *testing.T) {
	assert.ErrorContains(t, new(head).decode([]byte{format + 1}), "upgrade toolgate")
}

func FuzzHead(f *testing.F) {
	f.Add((&head{Nonce: "n", Turns: 3, Paused: true}).encode())
	f.Fuzz(func(t *testing.T, value []byte) {
		var first, second head
		if first.decode(value) == nil {
			require.NoError(t, second.decode(first.encode()))
			require.Equal(t, first, second)
		}
	})
}
