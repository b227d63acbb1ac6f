package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestAPurgeStaysPendingIfItFailedOrItsKeyChangedAgain(t *testing.T) {
	ctx := t.Context()
	s := openNew(t)
	entry := models.PurgeEntry{Model: "page"}
	add := func(keys ...string) []PendingPurge {
		_, err := s.AddPurges(ctx, entry, keys)
		require.NoError(t, err)
		rows, err := s.PendingPurges(ctx, entry, 10)
		require.NoError(t, err)
		return rows
	}
	called := add("failed", "done", "changed")
	add("changed")
	require.NoError(t, s.FinishPurges(ctx, called[1:], called[:1]))

	require.Equal(t, []string{"changed", "failed"}, convertAll(add(), func(row PendingPurge) string { return string(row.RawKey) }))
	counts, err := s.CountPurges(ctx)
	require.NoError(t, err)
	require.Equal(t, []models.PurgeBacklog{{Entry: entry.String(), Pending: 2, Failures: 1}}, counts)
}
