package binlog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestAPreparedXATransactionKeepsItsKeysAndTheCheckpointUntilItEnds(t *testing.T) {
	for end, wantKeys := range map[string]int{"XA COMMIT x": 1, "XA ROLLBACK x": 0} {
		var last Transaction
		s := &session{Reader: &Reader{prepared: map[string]*preparedXA{}}, mark: MarkAt(models.Position{File: "binlog.000001", Offset: 100})}
		s.emit = func(tx *Transaction) error {
			last = *tx
			return nil
		}
		require.NoError(t, s.finish())

		require.NoError(t, s.xa("XA START x"))
		s.tx.Dirtied = append(s.tx.Dirtied, models.DirtyKey{Key: "k"})
		s.mark.advance(200)
		require.NoError(t, s.prepareXA(false))
		require.Empty(t, last.Dirtied)
		require.EqualValues(t, 200, last.End.Place().Offset)
		require.EqualValues(t, 100, last.Resume.Place().Offset)

		s.mark.advance(300)
		require.NoError(t, s.xa(end))
		require.Len(t, last.Dirtied, wantKeys, end)
		require.EqualValues(t, 300, last.Resume.Place().Offset)
	}
}
