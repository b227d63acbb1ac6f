//go:build extras

package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

// releases are the commits that this build must be able to take over from. Add one at each release.
var releases = []string{"9a482a5"}

// Each thing that is carried over has a table of its own, so that no change to one repairs another.
const (
	upgradeTables = plainTable + `; CREATE TABLE still LIKE t; CREATE TABLE paused LIKE t; CREATE TABLE signalled LIKE t;
		CREATE TABLE twice LIKE t; CREATE TABLE summed LIKE t; CREATE TABLE paged LIKE t; CREATE TABLE big (id INT PRIMARY KEY, v TEXT);
		INSERT INTO still VALUES (1, 1), (2, 1); INSERT INTO signalled VALUES (1, 1), (2, 2)`
	upgradeModels = `
  t: {table: t, key: "t:{id}", strategy: upsert}
  ids: {table: t, key: "ids:{v}", strategy: set, member: "{id}"}
  gen: {table: t, key: "gen:{id}", strategy: generation}
  still: {table: still, key: "still:{id}", strategy: upsert}
  rank: {table: still, key: "rank:{v}", strategy: sorted_set, member: "{id}", score: id}
  app: {table: still, key: "app:{id}", strategy: invalidate}
  paused: {table: paused, key: "paused:{id}", strategy: upsert}
  big: {table: big, key: "big:{id}", strategy: upsert}
  signalled: {table: signalled, key: "signalled:{id}", strategy: upsert}
  twice: {table: twice, key: "twice:{id}", strategy: invalidate, second_delete: 20s}
  sum: {table: summed, key: sum, strategy: rebuild, min_interval: 1h, query: SELECT SUM(v) AS v FROM summed}
  paged: {table: paged, key: "paged:{id}", strategy: rebuild,
    query: "SELECT id, IF(v = 1, GET_LOCK('$DB', 600) * RELEASE_LOCK('$DB'), v) AS v FROM paged WHERE id = :id"}`
)

func TestUpgradeTakesOverFromARunningRelease(t *testing.T) {
	t.Parallel()
	for _, commit := range releases {
		old := testenv.BuildCommit(t, commit)
		for _, state := range []string{"SQLite", "MySQL"} {
			for _, end := range []string{"stopped", "killed"} {
				t.Run(commit+"/"+state+"/"+end, func(t *testing.T) {
					t.Parallel()
					testUpgrade(t, old, state == "MySQL", end == "killed")
				})
			}
		}
	}
}

// A leftover is something that the old release has left for the new one.
type leftover struct {
	// meanwhile, if set, runs once the old release has ended, and before the new one reads the log.
	meanwhile func()
	// check runs once the new one has taken over.
	check func()
}

func testUpgrade(t *testing.T, oldBinary string, shared, killed bool) {
	options := []option{section("limits", "{value_size: 1KB}")}
	if shared {
		options = append(options, sharedState)
	}
	w := prepare(t, upgradeTables+"; "+pagedRows, upgradeModels, options...)
	old := w.Unstale
	old.Binary = oldBinary
	w.fallbackAfter, w.slowRefresh = "", "" // 9a482a5 has neither setting
	old.Configure(w.config())
	old.Start()

	leftovers := []leftover{w.leaveDeadLetter(), w.leaveInboxes(), w.leaveParkedKeys()}
	// This saves the checkpoint, so the new release cannot make the above again from the log.
	old.Stop()
	old.Start()
	entries := w.leaveEntries()
	leftovers = append(leftovers, w.leaveHalfDoneJob(), w.leaveWaitingAggregate())

	w.fallbackAfter, w.slowRefresh = "1h", "1h"
	w.sections["models"] = strings.Replace(upgradeModels, "min_interval: 1h", "min_interval: 1s", 1) // ends the aggregate's wait
	next := old
	if shared {
		next = w.instance()
		next.Start()
		w.awaitReader(next, old)
	}
	leftovers = append(leftovers, w.leaveCheckpoint(), w.leaveSecondDelete(), entries)

	if killed {
		old.Kill()
	} else {
		old.Stop()
		require.Zero(t, old.Cmd.ProcessState.ExitCode())
	}
	for _, l := range leftovers {
		if l.meanwhile != nil {
			l.meanwhile()
		}
	}
	if !shared {
		next.Binary = binary()
		next.Configure(w.config())
		next.Start()
	}
	w.Unstale = next
	w.awaitReader(next, next)

	for _, l := range leftovers {
		l.check()
	}
	w.Sync()
	w.requireHealthy()
	require.Empty(t, testenv.Call[api.List[api.Job]](next, "GET /v1/jobs?kind=sweep", "").Items)
	require.Zero(t, w.Metric("unstale_sweeps_total"))
	require.Empty(t, w.rejects())
}

// awaitReader waits until one instance says that another, or it itself, reads the log.
func (w *world) awaitReader(asked, reader *testenv.Unstale) {
	w.t.Helper()
	w.eventually(func() error {
		status := asked.Status()
		isReader := strings.HasSuffix(status.Reader, fmt.Sprint("/", reader.Cmd.Process.Pid))
		return equal(fmt.Sprintf("the reader %q is the expected one, and ready despite %q", status.Reader, status.Problems), true, isReader && status.Ready)
	})
}

func (w *world) leaveCheckpoint() leftover {
	w.exec("INSERT INTO t VALUES (1, 1), (2, 1), (3, 1)")
	for _, model := range []string{"t", "ids", "gen"} {
		w.SyncModel(model)
	}
	generation, err := w.redis.Get(ctx, "gen:1").Int64()
	require.NoError(w.t, err)
	return leftover{
		meanwhile: func() {
			w.exec("UPDATE t SET v = 2 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 1)")
		},
		check: func() {
			w.Sync()
			w.requireFresh()
			w.requireData("t:2", tombstone)
			require.Equal(w.t, []string{"3 4", "1"}, []string{w.cached("ids:1"), w.cached("ids:2")})
			next, err := w.redis.Get(ctx, "gen:1").Int64()
			require.NoError(w.t, err)
			require.Greater(w.t, next, generation)
		},
	}
}

// leaveEntries caches rows that never change. Their keys must stay as they are, byte for byte.
func (w *world) leaveEntries() leftover {
	w.Job("/v1/backfills", `{"model":"still"}`)
	w.Job("/v1/backfills", `{"model":"rank"}`)
	w.plant("app:1")
	dump := func() (values []string) {
		for _, key := range []string{"still:1", "still:2", "rank:1", "app:1"} {
			value, err := w.redis.Dump(ctx, key).Result()
			require.NoError(w.t, err, key)
			values = append(values, fmt.Sprint(value, " until ", w.redis.PExpireTime(ctx, key).Val()))
		}
		return values
	}
	before := dump()
	return leftover{check: func() {
		w.Sync()
		require.Equal(w.t, before, dump())
		require.Equal(w.t, models.Fresh, w.explain("still:1").Verdict)
		require.Equal(w.t, models.Fresh, w.explain("rank:1").Verdict)
	}}
}

func (w *world) leaveParkedKeys() leftover {
	resume := w.addSwitch(`"model":"paused","paused":true`)
	w.exec("INSERT INTO paused VALUES (1, 1), (2, 2)")
	awaitParked := func(keys float64) {
		w.eventually(func() error { return equal("parked keys", keys, w.Metric(`unstale_parked_keys{model="paused"}`)) })
	}
	awaitParked(2)
	return leftover{
		meanwhile: func() { w.exec("INSERT INTO paused VALUES (3, 3)") },
		check: func() {
			awaitParked(3)
			require.Empty(w.t, w.present("paused:1", "paused:2", "paused:3"))
			resume()
			w.SyncModel("paused")
			for id := 1; id <= 3; id++ {
				w.requireData(fmt.Sprint("paused:", id), row(id, id))
			}
		},
	}
}

func (w *world) leaveDeadLetter() leftover {
	w.commit("INSERT INTO big VALUES (1, REPEAT('x', 2000))")
	describe := func() string {
		letters := w.letters("")
		require.Len(w.t, letters, 1)
		l := letters[0]
		return fmt.Sprintln(l.ID, l.Key, l.Cause, l.Attempts, l.WorkflowID, l.Change.Tables)
	}
	before := describe()
	return leftover{check: func() {
		require.Equal(w.t, before, describe())
		w.unlogged("UPDATE big SET v = 'small'")
		w.Job(fmt.Sprintf("/v1/dead-letters/%d/retry", w.letters("")[0].ID), "")
		w.requireData("big:1", `{"id":1,"v":"small"}`)
		require.Empty(w.t, w.letters(""))
	}}
}

// leaveInboxes signals rows that the log never names, so only their signals can cache them.
func (w *world) leaveInboxes() leftover {
	ids := w.Status().Inboxes
	runs := func() (runs []string) {
		for _, id := range ids {
			described, err := w.temporal.Client.DescribeWorkflow(ctx, id, "")
			require.NoError(w.t, err)
			require.Equal(w.t, enums.WORKFLOW_EXECUTION_STATUS_RUNNING, described.Status)
			runs = append(runs, described.WorkflowExecution.RunID)
		}
		return runs
	}
	send := func(pk string) {
		change := map[string]string{"id": "change-" + pk, "table": "signalled", "pk": pk}
		require.NoError(w.t, w.temporal.Client.SignalWorkflow(ctx, ids[0], "", models.ChangeSignal, change))
	}
	w.Sync() // the inboxes are running
	send("1")
	w.awaitData("signalled:1", row(1, 1))
	before := runs()
	return leftover{
		meanwhile: func() { send("2") },
		check: func() {
			w.SyncModel("signalled")
			w.requireData("signalled:2", row(2, 2))
			require.Equal(w.t, ids, w.Status().Inboxes)
			require.Equal(w.t, before, runs())
			require.Equal(w.t, []string{"change-1"}, w.signal(`{"id":"change-1","table":"signalled","pk":1}`).Duplicates)
		},
	}
}

// pagedRows are three pages at a rate of 100. The query of row 250 waits at the gate.
var pagedRows = "INSERT INTO paged SELECT i, i = 250 FROM " + numbers(300)

func (w *world) leaveHalfDoneJob() leftover {
	awaitWaiter, open := w.gate()
	job := w.job("POST /v1/backfills", `{"model":"paged","rate_limit":100}`)
	awaitWaiter()
	require.EqualValues(w.t, 1, w.redis.Del(ctx, "paged:1").Val())
	return leftover{
		meanwhile: func() {
			require.Empty(w.t, w.present("paged:1"))
			open()
		},
		check: func() {
			require.Equal(w.t, 300, w.AwaitJob(job.ID, models.Completed).Progress.Keys)
			w.requireData("paged:1", absent) // it did not start again from the top
			w.requireData("paged:250", row(250, 1))
			require.Len(w.t, w.redis.Keys(ctx, "paged:*").Val(), 299)
		},
	}
}

func (w *world) leaveWaitingAggregate() leftover {
	w.exec("INSERT INTO summed VALUES (1, 1)")
	w.SyncModel("sum")
	w.exec("INSERT INTO summed VALUES (2, 2)")
	w.eventually(func() error {
		return equal("pending keys", 1, testenv.Call[models.Pending](w.Unstale, "GET /v1/models/sum/pending", "").Keys)
	})
	run := w.awaitWorkflows("WorkflowType = 'Aggregate'", 1)[0].GetExecution()
	return leftover{check: func() {
		w.SyncModel("sum")
		w.requireData("sum", `{"v":"3"}`)
		require.Equal(w.t, enums.WORKFLOW_EXECUTION_STATUS_RUNNING, w.statusOf(run))
	}}
}

func (w *world) leaveSecondDelete() leftover {
	w.exec("INSERT INTO twice VALUES (1, 1)")
	w.SyncModel("twice")
	w.plant("twice:1") // a slow reader's old value
	run := w.awaitWorkflows("WorkflowType = 'SecondDelete'", 1)[0].GetExecution()
	return leftover{check: func() {
		w.awaitCompleted(run)
		require.Empty(w.t, w.present("twice:1"))
	}}
}
