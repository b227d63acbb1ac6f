package store

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func openFile(t *testing.T, file string) *Store {
	t.Helper()
	s, err := OpenSQLite(t.Context(), file)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func openNew(t *testing.T) *Store {
	t.Helper()
	return openFile(t, filepath.Join(t.TempDir(), "state.db"))
}

// openTwice returns the stores of two instances that share one state.
func openTwice(t *testing.T) (first, second *Store) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "state.db")
	first, second = openFile(t, file), openFile(t, file)
	first.Shared, second.Shared = true, true
	return first, second
}

func takeLease(t *testing.T, s *Store, instance string) *Lease {
	t.Helper()
	lease, err := s.TryLease(t.Context(), instance)
	require.NoError(t, err)
	require.NotNil(t, lease)
	return lease
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAReloadReplacesTheSnapshotAndAnnouncesOnlyAChange(t *testing.T) {
	first, second := openTwice(t)
	require.Equal(t, first.Deployment, second.Deployment)
	require.NoError(t, first.RequestSweeps(t.Context(), SweepOf("b", "")))
	require.NoError(t, second.Reload(t.Context()))
	before := second.Snapshot()
	changed := second.Changed()
	require.NoError(t, second.Reload(t.Context()))
	require.False(t, isClosed(changed))

	require.NoError(t, first.RequestSweeps(t.Context(), SweepOf("a", "")))
	require.NoError(t, second.Reload(t.Context()))
	require.True(t, isClosed(changed))
	require.Len(t, second.Snapshot().Sweeps, 2)
	require.Len(t, before.Sweeps, 1)
	require.Equal(t, "b", before.Sweeps[0].Name)
}
