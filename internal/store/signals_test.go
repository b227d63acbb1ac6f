package store

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// accept queues a row for each signal, whose Model is the signal's ID.
func accept(t *testing.T, s *Store, signals ...*Signal) {
	t.Helper()
	require.NoError(t, s.Accept(t.Context(), signals, func(ready []*Signal) []Queued {
		return convertAll(ready, func(signal *Signal) Queued { return Queued{Model: signal.ID} })
	}))
}

func queuedModels(t *testing.T, s *Store) []string {
	t.Helper()
	var rows []Queued
	require.NoError(t, s.db.Order("id").Find(&rows).Error)
	return convertAll(rows, func(row Queued) string { return row.Model })
}

func TestASignalsIDIsAcceptedOnceADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openNew(t)
		changed := s.Changed()
		repeat := &Signal{ID: "a"}
		accept(t, s, &Signal{ID: "a"}, repeat, &Signal{}, &Signal{})
		require.True(t, repeat.Duplicate)
		require.True(t, isClosed(changed))

		time.Sleep(IDLife)
		require.NoError(t, s.ForgetIDs(t.Context()))
		accept(t, s, &Signal{ID: "a"}, &Signal{ID: "b"})
		time.Sleep(time.Second)
		require.NoError(t, s.ForgetIDs(t.Context()))
		accept(t, s, &Signal{ID: "a"}, &Signal{ID: "b"})
		require.Equal(t, []string{"a", "", "", "b", "a"}, queuedModels(t, s))
	})
}

func TestAWaitingSignalIsQueuedWhenItsWaitEnds(t *testing.T) {
	ctx := t.Context()
	s := openNew(t)
	accept(t, s, &Signal{ID: "early", Waiting: &Waiting{Version: []byte("7")}})
	require.Empty(t, queuedModels(t, s))
	waiting, err := s.WaitingAfter(ctx, 0, 10)
	require.NoError(t, err)
	require.Len(t, waiting, 1)
	require.Equal(t, []byte("7"), waiting[0].Version)

	require.NoError(t, s.EndWaiting(ctx, []uint64{waiting[0].ID}, []Queued{{Model: "user"}}))
	require.Equal(t, []string{"user"}, queuedModels(t, s))
	left, err := s.WaitingIDs(ctx)
	require.NoError(t, err)
	require.Empty(t, left)
}
