package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueuedRowsAreTakenOnceATermUntilTheyAreFinished(t *testing.T) {
	ctx := t.Context()
	s := openNew(t)
	accept(t, s, &Signal{}, &Signal{})
	require.NoError(t, s.Park(ctx, []Queued{{PausedBy: 7, Model: "user", KeyCount: 5}}))
	require.Equal(t, []Parked{{PausedBy: 7, Model: "user", KeyCount: 5}}, s.Snapshot().Parked)
	take := func(lease *Lease, pausing ...uint64) []uint64 {
		rows, err := lease.TakeQueued(ctx, pausing, 10)
		require.NoError(t, err)
		return ids(rows)
	}

	first := takeLease(t, s, "first")
	require.Equal(t, []uint64{1, 2}, take(first, 7))
	require.Empty(t, take(first, 7))
	require.Equal(t, []uint64{3}, take(first))
	require.NoError(t, s.FinishQueued(ctx, []uint64{1, 3}))
	require.Empty(t, s.Snapshot().Parked)

	second := takeLease(t, s, "second")
	require.Equal(t, []uint64{2}, take(second))
	require.NoError(t, first.ReturnQueued(ctx))
	require.Empty(t, take(first))
	require.NoError(t, second.ReturnQueued(ctx))
	require.Equal(t, []uint64{2}, take(second))
}
