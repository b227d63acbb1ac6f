package starter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestAKeyThatJoinsAnotherModelsBatchStillBlocksItsOwnModel(t *testing.T) {
	var l ledger
	a := airspace{claims: func(string) bool { return true }}
	enter := func(model string, h *hold) (finish func()) {
		dirty := models.Dirty{{Model: model}: {model + ":1": nil}}
		_, err := a.enter(t.Context(), &l, &dirty, h, false)
		require.NoError(t, err)
		return func() {
			a.leave(&dirty)
			l.release(h)
		}
	}
	first := enter("hot", l.issue(hold{blocks: checkpoint | freshness}))
	second := enter("hot", l.issue(hold{blocks: checkpoint | freshness})) // its key is held back
	second()
	first()

	limited := enter("limited", l.issue(hold{blocks: checkpoint | freshness, model: "limited"}))
	require.EqualValues(t, 2, l.oldest(blocksModel("hot")).number, "a sync of hot would not wait for the key")
	limited()
	require.Equal(t, none, l.oldest(blocksModel("")))
}
