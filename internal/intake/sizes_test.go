package intake

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

func TestAStreamsTransactionIsSizedAcrossBodies(t *testing.T) {
	for _, event := range []string{
		`{"source":{"db":"shop","table":"t","gtid":"a:%d"},"op":"u","after":{"id":1}}`,
		`{"source":{"db":"shop","table":"t"},"transaction":{"id":"file=b,pos=%d"},"op":"u","after":{"id":1}}`,
		`{"database":"shop","table":"t","type":"update","xid":%d,"data":{"id":1}}`,
	} {
		var s sizes
		send := func(transaction int) models.ChangeSize {
			changes, err := envelope.Parse(fmt.Appendf(nil, event, transaction))
			require.NoError(t, err)
			signal := &store.Signal{Dirtied: make([]models.DirtyKey, 1)}
			s.mark(changes, []*store.Signal{signal})
			return signal.Dirtied[0].Scope.Size
		}
		counts := map[models.ChangeSize]int{}
		for range models.BulkKeys {
			counts[send(1)]++
		}
		require.Equal(t, map[models.ChangeSize]int{models.Ordinary: 99, models.Large: models.BulkKeys - 100, models.Bulk: 1}, counts, event)
		require.Equal(t, models.Ordinary, send(2))
	}
}
