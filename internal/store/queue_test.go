package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestQueuedRowsAreTakenOnceATermUntilTheyAreFinished(t *testing.T) {
	ctx := t.Context()
	s := openNew(t)
	accept(t, s, &Signal{}, &Signal{})
	require.NoError(t, s.Park(ctx, []Queued{{PausedBy: 7, Model: "user", KeyCount: 5}}))
	require.Equal(t, []Parked{{PausedBy: 7, Model: "user", KeyCount: 5}}, s.Snapshot().Parked)
	take := func(lease *Lease, kind RowKind, pausing ...uint64) []uint64 {
		rows, err := lease.ReadyQueued(ctx, kind, pausing, 10)
		require.NoError(t, err)
		require.NoError(t, lease.TakeQueued(ctx, rows))
		return ids(rows)
	}

	first := takeLease(t, s, "first")
	require.Equal(t, []uint64{1, 2}, take(first, SignalRows))
	require.Empty(t, take(first, SignalRows))
	require.Empty(t, take(first, BacklogRows, 7))
	require.Equal(t, []uint64{3}, take(first, BacklogRows))
	require.NoError(t, s.FinishQueued(ctx, []uint64{1, 3}))
	require.Empty(t, s.Snapshot().Parked)
	require.Equal(t, []uint64{2}, take(takeLease(t, s, "second"), SignalRows))
}

func TestOverflowIsLoadedWholeOrNotAtAll(t *testing.T) {
	ctx := t.Context()
	lease := takeLease(t, openNew(t), "reader")
	dirty := models.Dirty{{Model: "a"}: {"a:1": nil}, {Model: "b"}: {"b:1": nil}}
	rows, err := lease.SaveOverflow(ctx, dirty.Batch(models.Origin{}))
	require.NoError(t, err)
	loaded, err := lease.LoadOverflow(ctx, rows)
	require.NoError(t, err)
	require.Equal(t, dirty, loaded[0].Merge(loaded[1]).Dirty())

	require.NoError(t, lease.DeleteOverflow(ctx, rows[:1]))
	_, err = lease.LoadOverflow(ctx, rows)
	require.ErrorContains(t, err, "gone")
}
