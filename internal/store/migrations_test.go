package store

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

// openDump opens a state that was dumped from SQLite.
func openDump(t *testing.T, name string) *Store {
	t.Helper()
	dump, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "state.db")
	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), string(dump))
	require.NoError(t, err)
	require.NoError(t, db.Close())
	s, err := OpenSQLite(t.Context(), file)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestAStateOfTheFirstFormatOpensWhole(t *testing.T) {
	ctx, s := t.Context(), openDump(t, "format1.sql")
	snapshot := s.Snapshot()
	require.EqualValues(t, "qd3xl6yu", s.Deployment)
	require.EqualValues(t, 7794, snapshot.State.Checkpoint.Offset)
	require.Equal(t, "9b7df4e4588a", snapshot.Fingerprints["row"])
	require.Equal(t, []string{"user:{name}"}, snapshot.Keyspaces["user"][0].Templates)
	require.Equal(t, "a migration", snapshot.Switches[0].Reason)
	require.Equal(t, []Parked{{PausedBy: 1, Model: "paused", KeyCount: 4}}, snapshot.Parked)

	queued, err := s.QueuedAfter(ctx, 0, 0, 10)
	require.NoError(t, err)
	require.Equal(t, []string{"row:1"}, queued[0].Batch.Work[1].Targets.Keys())
	jobs, err := s.Jobs(ctx, JobFilter{Kind: models.BackfillJob}, 10)
	require.NoError(t, err)
	require.Len(t, jobs, 2)
	require.Equal(t, 40, jobs[0].Progress.Published)
	letters, err := s.Letters(ctx, LetterFilter{}, 10)
	require.NoError(t, err)
	require.Equal(t, "row:7", letters[0].Key)

	require.NoError(t, s.AddDoubts(ctx, models.Job{ID: "sweep", Task: models.Task{Model: "user"}}, []string{"user:online"}))
	require.Equal(t, 1, s.Snapshot().Doubts["user"])
}

func TestKeysAreKeptUpToALimit(t *testing.T) {
	s := openDump(t, "format1.sql")
	var keys []string
	for i := range MaxKeptKeys + 5 {
		keys = append(keys, "user:"+string(rune(0x4e00+i)))
	}
	recorded, err := s.Keep(t.Context(), "user", keys)
	require.NoError(t, err)
	require.Equal(t, MaxKeptKeys, recorded)
	require.True(t, s.Snapshot().Kept["user"].Has(keys[0]))
	require.False(t, s.Snapshot().Kept["user"].Has(keys[MaxKeptKeys]))
}
