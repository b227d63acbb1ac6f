package jobs_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/audit"
	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/models"
)

func TestMain(m *testing.M) { refreshtest.Main(m) }

// runFrom does what a job's workflow does.
func runFrom(t *testing.T, e *refreshtest.Env, cursor json.RawMessage, kind models.JobKind, task models.Task) (progress models.Progress) {
	t.Helper()
	runner := &jobs.Runner{Auditor: &audit.Auditor{Refresher: e.Refresher, Settler: refreshtest.SettleFunc(nil)}}
	task.RateLimit = cmp.Or(task.RateLimit, 10_000)
	job := models.Job{ID: "job", Kind: kind, Task: task, CreatedAt: time.Now()}
	for last := false; !last; {
		page, err := runner.NextPage(t.Context(), models.JobRun{Job: job, Cursor: cursor})
		require.NoError(t, err)
		handled, err := runner.HandlePage(t.Context(), job.Work(page.Progress.Phase, page.Batch))
		require.NoError(t, err)
		progress.Add(page.Progress)
		progress.Add(handled)
		cursor, last = page.Cursor, page.Last
	}
	return progress
}

func run(t *testing.T, e *refreshtest.Env, kind models.JobKind, task models.Task) models.Progress {
	t.Helper()
	return runFrom(t, e, nil, kind, task)
}

const rowModel = `
  a: {table: a, key: "a:{id}", strategy: upsert, columns: [v]}`

// drifted starts with a stale a:1, an a:2 without a row, and no a:3.
func drifted(t *testing.T) *refreshtest.Env {
	e := refreshtest.Start(t, refreshtest.Tables, rowModel)
	e.Load("a:1", "a:2")
	e.Exec("UPDATE a SET v = 11 WHERE id = 1; DELETE FROM a WHERE id = 2")
	return e
}

func TestWhatEachKindDoesToDrift(t *testing.T) {
	const old1, old2, new1, new3 = `{"v":10}`, `{"v":20}`, `{"v":11}`, `{"v":30}`
	for name, c := range map[string]struct {
		kind   models.JobKind
		task   models.Task
		cursor json.RawMessage
		want   []string
		drift  models.Drift
	}{
		"backfill":         {kind: models.BackfillJob, want: []string{new1, old2, new3}},
		"purge":            {kind: models.PurgeJob, want: []string{"", "", ""}},
		"recompute":        {kind: models.RecomputeJob, want: []string{new1, "null", new3}},
		"recompute a key":  {kind: models.RecomputeJob, task: models.Task{Keys: []string{"a:1"}}, want: []string{new1, old2, ""}},
		"recompute, later": {kind: models.RecomputeJob, cursor: []byte(`{"phase":1}`), want: []string{old1, old2, new3}},
		"repair":           {kind: models.RepairJob, task: models.Task{Keys: []string{"a:2", "a:3"}}, want: []string{old1, "null", new3}},
		"sweep":            {kind: models.SweepJob, want: []string{new1, "", ""}, drift: models.Drift{Stale: 1, Orphaned: 1}},
		"reconcile":        {kind: models.ReconcileJob, want: []string{new1, "", new3}, drift: models.Drift{Stale: 1, Orphaned: 1, Missing: 1}},
		"reconcile, dry":   {kind: models.ReconcileJob, task: models.Task{DryRun: true}, want: []string{old1, old2, ""}, drift: models.Drift{Stale: 1, Orphaned: 1, Missing: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			e := drifted(t)
			c.task.Model = "a"
			progress := runFrom(t, e, c.cursor, c.kind, c.task)
			require.Equal(t, c.want, []string{e.Data("a:1"), e.Data("a:2"), e.Data("a:3")})
			require.Equal(t, c.drift, progress.Drift)
		})
	}
}

func TestAReplayRefreshesWhatItsPartOfTheLogChanged(t *testing.T) {
	e := drifted(t)
	start, err := e.MySQL.End(t.Context())
	require.NoError(t, err)
	e.Exec("UPDATE a SET v = 31 WHERE id = 3")
	replay, err := (&jobs.Jobs{MySQL: e.MySQL}).Locate(t.Context(), jobs.Range{From: &models.Position{File: start.File, Offset: start.Offset}})
	require.NoError(t, err)

	dry := run(t, e, models.ReplayJob, models.Task{Replay: replay, DryRun: true})
	require.Equal(t, []models.Finding{{Key: "a:3"}}, dry.Samples)
	require.Empty(t, e.Present("a:3"))
	require.Equal(t, 1, run(t, e, models.ReplayJob, models.Task{Replay: replay}).Transactions)
	require.Equal(t, []string{`{"v":10}`, `{"v":31}`}, []string{e.Data("a:1"), e.Data("a:3")})
}

func TestARetryClosesDeadLettersEvenUnderFillCached(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, `
  a: {table: a, key: "a:{id}", strategy: upsert, fill: cached}`)
	require.NoError(t, e.Store.AddLetters(t.Context(), "a", []models.DeadLetter{{Key: "a:1", Cause: "a fault"}}))
	require.Equal(t, 1, run(t, e, models.RetryJob, models.Task{}).Published)
	require.Empty(t, e.OpenLetters())
}

func TestASweepGoesPageByPageAndListsTheKeysInDoubt(t *testing.T) {
	e := refreshtest.Start(t, "CREATE TABLE users (name VARCHAR(20) PRIMARY KEY); INSERT INTO users VALUES ('ann')", `
  user: {table: users, key: "user:{name}", strategy: invalidate}`)
	var doubtful []string
	for i := range 100 {
		doubtful = append(doubtful, fmt.Sprint("user:x", i))
	}
	e.Set("1", append(doubtful, "user:ann")...)
	progress := run(t, e, models.SweepJob, models.Task{Model: "user", RateLimit: 20})
	require.Equal(t, 1, progress.Deleted)
	require.Equal(t, doubtful, e.Present(append(doubtful, "user:ann")...))
	require.Equal(t, len(doubtful), e.Store.Snapshot().Doubts["user"])
}
