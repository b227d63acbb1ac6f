package test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func TestWithoutTemporalDirtyKeysAreDeletedAndLaterFilled(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string][2]func(*world){
		"frozen": {func(w *world) { w.temporal.Signal(syscall.SIGSTOP) }, func(w *world) { w.temporal.Signal(syscall.SIGCONT) }},
		"data gone": {func(w *world) { w.temporal.Kill() }, func(w *world) {
			files, _ := filepath.Glob(filepath.Join(w.temporal.Dir, "temporal.db*"))
			for _, file := range files {
				require.NoError(w.t, os.Remove(file))
			}
			w.temporal.Start()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, plainTable, `
  t: {table: t, key: "t:{id}", strategy: upsert}
  sum: {table: t, key: sum, strategy: rebuild, min_interval: 1s, query: SELECT SUM(v) AS v FROM t}`, ownTemporal)
			w.commit("INSERT INTO t SELECT i, 1 FROM " + numbers(60))
			outage[0](w)
			for id := 1; id <= 60; id++ { // more than there are slots for
				w.exec("UPDATE t SET v = 2 WHERE id = ?", id)
				w.awaitData(fmt.Sprint("t:", id), absent)
			}
			w.requireData("sum", absent)
			require.True(t, w.Status().Fallback)
			w.awaitBlocked("Temporal")

			outage[1](w)
			w.Sync()
			w.requireFresh()
			w.requireData("sum", `{"v":"120"}`)
			w.awaitFallback(false)
		})
	}
}

func TestSignalledKeysAreDeletedWhileTemporalIsOut(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, plainTable+"; INSERT INTO t VALUES (1, 1)", plainModel, "", ownTemporal)
	w.signal(`{"table":"t","pk":1}`)
	w.Sync()
	w.requireData("t:1", row(1, 1))
	w.temporal.Kill()
	w.exec("UPDATE t SET v = 2")
	w.signal(`{"table":"t","pk":1}`)
	w.awaitData("t:1", absent)
	w.Kill()
	w.temporal.Start()
	w.Start()
	w.awaitData("t:1", row(1, 2))
}

func (w *world) awaitFallback(running bool) {
	w.t.Helper()
	w.eventually(func() error { return equal("the fallback runs", running, w.Status().Fallback) })
}

func TestAModelThatLagsByDesignDoesNotWidenAnOutageOfTemporal(t *testing.T) {
	t.Parallel()
	for _, feed := range []string{"binlog", "signals"} {
		t.Run(feed, func(t *testing.T) {
			t.Parallel()
			w := start(t, plainTable, `
  t: {table: t, key: "t:{id}", strategy: upsert}
  app: {table: t, key: "app:{id}", strategy: invalidate, second_delete: 0}
  sum: {table: t, key: sum, strategy: rebuild, min_interval: 1h, query: SELECT SUM(v) AS v FROM t}`,
				ownTemporal, section("sources", fmt.Sprintf("{binlog: %t}", feed == "binlog")))
			insert := func(id int) {
				w.exec("INSERT INTO t VALUES (?, 1)", id)
				if feed == "signals" {
					w.signal(fmt.Sprintf(`{"table":"t","pk":%d}`, id))
				}
			}
			syncOthers := func() {
				w.SyncModel("t")
				w.SyncModel("app")
			}
			insert(1)
			w.awaitRecompute()
			insert(2) // sum waits an hour for this one, and the others do not
			syncOthers()
			w.awaitFallback(false)
			w.plant("app:2", "app:3")

			w.temporal.Signal(syscall.SIGSTOP)
			w.awaitFallback(true)
			w.awaitData("sum", absent)
			w.temporal.Signal(syscall.SIGCONT)
			w.awaitFallback(false) // though no workflow has finished
			syncOthers()

			w.temporal.Signal(syscall.SIGSTOP)
			insert(3)
			w.awaitGone("app:3")
			w.awaitFallback(true)
			w.temporal.Signal(syscall.SIGCONT)
			syncOthers()
			w.requireFresh()
			require.Equal(t, []string{"app:2"}, w.present("app:2"), "it was right all along")
			w.awaitBlocked("the next recompute of sum")
		})
	}
}

// startLagging starts a world in which sum waits an hour for a change that t has applied.
func startLagging(t *testing.T, options ...option) *world {
	t.Helper()
	w := start(t, plainTable+"; INSERT INTO t VALUES (1, 1)", `
  t: {table: t, key: "t:{id}", strategy: upsert}
  sum: {table: t, key: sum, strategy: rebuild, min_interval: 1h, query: SELECT SUM(v) AS v FROM t}`, append(options, ownTemporal)...)
	w.exec("INSERT INTO t VALUES (2, 1)")
	w.awaitRecompute()
	w.exec("INSERT INTO t VALUES (3, 1)")
	w.SyncModel("t")
	return w
}

func (w *world) awaitRecompute() {
	w.t.Helper()
	w.eventually(func() error { return equal("the count of recomputes", 1.0, w.Metric(`unstale_keys_total{model="sum"`)) })
}

func TestTheFallbackGoesOnWhenALaggingModelsLogIsPurged(t *testing.T) {
	t.Parallel()
	w := startLagging(t, ownMySQL(testenv.UsualGTIDs()))
	w.exec("FLUSH BINARY LOGS")
	w.SyncModel("t")
	w.purgeLog()
	w.temporal.Signal(syscall.SIGSTOP)
	w.awaitGone("sum") // though its change is no longer in the log
	w.temporal.Signal(syscall.SIGCONT)
	w.awaitFallback(false)

	w.temporal.Signal(syscall.SIGSTOP)
	w.exec("UPDATE t SET v = 2 WHERE id = 2")
	w.awaitGone("t:2")
	w.temporal.Signal(syscall.SIGCONT)
	w.SyncModel("t")
	w.requireData("t:2", row(2, 2))
	w.requireData("t:3", row(3, 1))
}

func TestTheFallbackWaitsAsLongAsItIsTold(t *testing.T) {
	t.Parallel()
	w := startLagging(t, func(w *world) { w.fallbackAfter = "1h" })
	w.temporal.Kill()
	time.Sleep(2 * time.Second) // several checks of Temporal fail
	require.False(t, w.Status().Fallback)
	w.requireData("sum", `{"v":"2"}`)
}

func TestTheFallbackDeletesAModelWhoseSweepCannotRun(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel, ownTemporal)
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.temporal.Signal(syscall.SIGSTOP)
	w.exec("TRUNCATE t")
	w.awaitData("t:1", absent)
	w.temporal.Signal(syscall.SIGCONT)
	w.Sync()
	w.awaitFallback(false)
}

func TestAShortOutageOfTemporalEmptiesNoModel(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable+"; CREATE TABLE u LIKE t; INSERT INTO t SELECT i, 1 FROM "+numbers(30), `
  t: {table: t, key: "t:{id}", strategy: upsert}
  slow: {table: u, key: "slow:{id}", strategy: rebuild, query: "SELECT GET_LOCK('$DB', 60) * RELEASE_LOCK('$DB') AS v FROM u WHERE id = :id"}`,
		ownTemporal, section("jobs", "{rate_limit: 2}")) // so that the sweep lasts
	w.Job("/v1/backfills", `{"model":"t","rate_limit":1000}`)
	awaitWaiter, open := w.gate()
	w.exec("INSERT INTO u VALUES (1, 1)") // while its workflow runs, the fallback does not end
	awaitWaiter()

	w.temporal.Signal(syscall.SIGSTOP)
	w.awaitFallback(true)
	w.exec("RENAME TABLE t TO old, old TO t")
	w.temporal.Signal(syscall.SIGCONT)
	time.Sleep(12 * time.Second) // an outage of ten would have emptied t
	open()
	w.Sync()
	w.requireFresh()
}

func TestKeysThatAreResumedWhileTemporalIsOutAreDeleted(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel, ownTemporal)
	w.commit("INSERT INTO t VALUES (1, 1)")
	resume := w.addSwitch(`"model":"t","paused":true`)
	w.exec("UPDATE t SET v = 2")
	w.eventually(func() error { return equal("parked keys", 1.0, w.Metric("unstale_parked_keys")) })
	w.temporal.Signal(syscall.SIGSTOP)
	resume()
	w.awaitGone("t:1")
	w.temporal.Signal(syscall.SIGCONT)
	w.Sync()
	w.requireFresh()
}

func TestTheFallbackFollowsAFailover(t *testing.T) {
	t.Parallel()
	gtids := testenv.UsualGTIDs()
	w := prepare(t, plainTable, `{app: {table: t, key: "app:{id}", strategy: invalidate, second_delete: 0}}`, ownMySQL(gtids), ownTemporal)
	link := w.behindLink()
	next := testenv.StartMySQL(t, gtids)
	next.Follow(t, w.mysql, 0)
	db := next.Open(t, "")
	w.temporal.Signal(syscall.SIGSTOP)
	const rows = 200_000 // more keys than stay in memory
	w.exec("INSERT INTO t SELECT i, 1 FROM " + numbers(rows))
	w.awaitFallback(true)
	w.eventually(func() error { return db.QueryRow("SELECT v FROM "+w.name+".t WHERE id = ?", rows).Scan(new(int)) })
	testenv.Exec(t, db, "STOP REPLICA")
	w.mysql.Kill()
	w.mysql = next
	w.db = next.Open(t, w.name)
	link.Move(next.Address())

	for v, key := range []string{"app:0", "app:-1"} { // the first may go with the whole model
		w.plant(key)
		w.exec("INSERT INTO t VALUES (?, 1)", -v)
		w.awaitGone(key)
	}
}
