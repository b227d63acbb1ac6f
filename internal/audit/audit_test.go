package audit_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/audit"
	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

func TestMain(m *testing.M) { refreshtest.Main(m) }

const rowModel = `
  a: {table: a, key: "a:{id}", strategy: upsert, columns: [v]}`

func auditorOf(e *refreshtest.Env, settle refreshtest.SettleFunc) *audit.Auditor {
	return &audit.Auditor{Refresher: e.Refresher, Settler: settle}
}

func TestSamplingRepairsOnlyWhatUnstaleWrote(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, rowModel)
	e.Load("a:1", "a:2")
	e.Set("the application's", "a:3")
	e.Exec("UPDATE a SET v = 11 WHERE id = 1; DELETE FROM a WHERE id = 2")
	sampler := &audit.Sampler{Auditor: auditorOf(e, nil), Keys: 10}
	require.NoError(t, sampler.Sample(t.Context()))
	require.Equal(t, `{"v":11}`, e.Data("a:1"))
	require.Equal(t, []string{"a:3"}, e.Present("a:2", "a:3"))
}

func TestSamplingLooksAtTheKeysThatItIsToldOf(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, rowModel)
	var keys []string
	for i := range 5000 { // a scan meets hardly any of them
		keys = append(keys, fmt.Sprint("a:", i))
	}
	e.Load(keys...)
	e.Exec("UPDATE a SET v = 11 WHERE id = 1")
	sampler := &audit.Sampler{Auditor: auditorOf(e, nil), Keys: 2}
	sampler.Note("a", nil)
	sampler.Note("a", models.Targets{{Key: "a:1"}})
	require.NoError(t, sampler.Sample(t.Context()))
	require.Equal(t, `{"v":11}`, e.Data("a:1"))
}

func TestSamplingGoesOnWhileAModelIsStuck(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, rowModel+refreshtest.Blockable("stuck"))
	e.Load("a:1", "stuck:1")
	e.Block()
	sampler := &audit.Sampler{Auditor: auditorOf(e, nil), Keys: 10, Interval: 10 * time.Millisecond}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { sampler.Run(t.Context()) })
	e.AwaitBlocked(1)

	e.Exec("UPDATE a SET v = 11 WHERE id = 1")
	testenv.Eventually(t, func() error {
		if data := e.Data("a:1"); data != `{"v":11}` {
			return fmt.Errorf("a:1 is still %s", data)
		}
		return nil
	})
	e.AwaitBlocked(1)
}

func TestAPendingChangeIsNotDrift(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, rowModel)
	e.Load("a:1", "a:2")
	e.Exec("UPDATE a SET v = v + 1")
	auditor := auditorOf(e, func() { // the change reaches one key, whose row then changes again
		e.Load("a:1")
		e.Exec("UPDATE a SET v = v + 1 WHERE id = 1")
	})
	m := e.Catalog.Named("a")
	findings, err := e.Examine(t.Context(), m, []string{"a:1", "a:2"}, false)
	require.NoError(t, err)
	findings, err = auditor.Confirm(t.Context(), m, findings, false)
	require.NoError(t, err)
	require.Len(t, findings, 1)
	require.Equal(t, models.Finding{Key: "a:2", Verdict: models.Stale}, findings[0].Finding)
}

const (
	users     = "CREATE TABLE users (name VARCHAR(20) PRIMARY KEY);"
	userModel = `
  user: {table: users, key: "user:{name}", strategy: invalidate}`
)

func TestExplainShowsBothValuesAndReadsNoKeyInDoubt(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables+users, rowModel+userModel)
	e.Load("a:1")
	e.Set("secret", "user:online")
	e.Exec("UPDATE a SET v = 11 WHERE id = 1")
	auditor := auditorOf(e, nil)

	stale, err := auditor.Explain(t.Context(), "a:1")
	require.NoError(t, err)
	require.Equal(t, models.Stale, stale.Verdict)
	require.Contains(t, stale.Cached, `{"v":10}`)
	require.Equal(t, `{"v":11}`, stale.MySQL)
	require.Equal(t, `{"v":10}`, e.Data("a:1"), "it changes nothing")

	doubtful, err := auditor.Explain(t.Context(), "user:online")
	require.NoError(t, err)
	require.Equal(t, models.InDoubt, doubtful.Verdict)
	require.Empty(t, doubtful.Cached)
	require.ErrorContains(t, auditor.CheckOwned(t.Context(), []string{"a:1", "user:online"}), `"user:online" is left alone`)
}

func TestKeysInDoubtAreSettledByTimeRowsOrAnOperator(t *testing.T) {
	e := refreshtest.Start(t, users, userModel)
	ctx, auditor := t.Context(), auditorOf(e, nil)
	e.Set("1", "user:ann", "user:online", "user:x1", "user:x2")
	e.Exec("INSERT INTO users VALUES ('ann')")
	listed := []string{"user:ann", "user:expired", "user:online", "user:x1", "user:x2"}
	require.NoError(t, e.Store.AddDoubts(ctx, models.Job{ID: "sweep", Task: models.Task{Model: "user"}}, slices.Clone(listed)))

	require.NoError(t, (&audit.DoubtReviewer{Auditor: auditor}).Review(ctx))
	require.Equal(t, 3, e.Store.Snapshot().Doubts["user"])
	require.Equal(t, listed[2:], e.Present(listed...))

	settled, err := auditor.KeepDoubts(ctx, "user", models.DoubtSelector{Keys: []string{"user:online", "user:none"}})
	require.NoError(t, err)
	require.Equal(t, models.Settled{Keys: 1, Left: 2, Unmatched: []string{"user:none"}}, settled)
	settled, err = auditor.DeleteDoubts(ctx, "user", models.DoubtSelector{Patterns: []string{"user:{*}"}})
	require.NoError(t, err)
	require.Equal(t, models.Settled{Keys: 2}, settled)
	require.Equal(t, []string{"user:online"}, e.Present(listed...))
}
