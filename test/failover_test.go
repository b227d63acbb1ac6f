package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// behindLink starts unstale with a link between it and MySQL.
func (w *world) behindLink() *testenv.Link {
	link := testenv.StartLink(w.t, w.mysql.Address())
	w.sections["mysql"] = fmt.Sprintf("{url: %q}", testenv.MySQLURL(link.Address(), w.name))
	w.Configure(w.config())
	w.Start()
	return link
}

func TestALinkCutInsideATransactionLosesNoRow(t *testing.T) {
	t.Parallel()
	w := prepare(t, "CREATE TABLE t (id INT PRIMARY KEY, v INT, pad MEDIUMTEXT)", `{t: {table: t, key: "t:{id}", strategy: upsert, columns: [id, v]}}`)
	link := w.behindLink()
	w.Sync()
	link.CutAfter(150_000)
	w.exec("BEGIN; INSERT INTO t VALUES (1, 1, REPEAT('x', 100000)); INSERT INTO t VALUES (2, 2, REPEAT('x', 100000)); COMMIT")
	w.eventually(func() error { return equal("reconnected", true, w.Metric("unstale_binlog_reconnects_total") > 0) })
	link.Mend()
	w.Sync()
	w.requireFresh()
}

func TestASilentLinkIsNoticed(t *testing.T) {
	t.Parallel()
	w := prepare(t, plainTable, plainModel)
	link := w.behindLink()
	link.Silence()
	w.exec("INSERT INTO t VALUES (1, 1)")
	w.awaitUnready()
	link.Mend()
	w.Sync()
	w.requireFresh()
	w.eventually(func() error { return w.Try("GET /readyz", "", nil) })
}

func TestMySQLRestartsAndLosesItsLog(t *testing.T) {
	eachGTIDMode(t, func(t *testing.T, gtids bool) {
		w := start(t, plainTable, plainModel, ownMySQL(gtids, "--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"))
		w.commit("INSERT INTO t VALUES (1, 1)")
		w.mysql.Kill()
		w.awaitUnready()
		w.mysql.Start()
		w.commit("UPDATE t SET v = 2")
		w.requireFresh()
		require.Zero(t, w.Metric("unstale_sweeps_total"), "a restart that lost nothing was swept")

		w.Stop()
		w.exec("UPDATE t SET v = 3; FLUSH BINARY LOGS")
		w.purgeLog()
		w.Start()
		w.Sync()
		w.requireFresh()

		w.Stop()
		reset := "RESET BINARY LOGS AND GTIDS"
		if testenv.Flavor == "mysql-8.0" || testenv.MariaDB() {
			reset = "RESET MASTER"
		}
		w.exec("UPDATE t SET v = 4; " + reset + "; FLUSH BINARY LOGS; FLUSH BINARY LOGS; FLUSH BINARY LOGS")
		w.Start()
		w.commit("INSERT INTO t VALUES (2, 1)")
		w.requireFresh()
	})
}

func TestMySQLFailsOverToAServerThatLacksCachedCommits(t *testing.T) {
	eachGTIDMode(t, func(t *testing.T, gtids bool) {
		w := prepare(t, plainTable, plainModel, ownMySQL(gtids))
		link := w.behindLink()
		promote := func(lose string) {
			next := testenv.StartMySQL(t, gtids)
			next.Follow(t, w.mysql, 0)
			w.commit("REPLACE INTO t VALUES (9, ?)", next.Port)
			db := next.Open(t, w.name)
			w.eventually(func() error { return db.QueryRow("SELECT v FROM t WHERE v = ?", next.Port).Scan(new(int)) })
			testenv.Exec(t, db, "STOP REPLICA")
			w.commit(lose)
			w.mysql.Kill()
			w.mysql = next
			w.db = db
			w.exec("UPDATE t SET v = v + 10 WHERE id = 2") // before unstale gets there
			link.Move(next.Address())
			w.commit("UPDATE t SET v = v + 1 WHERE id = 9")
			w.requireFresh()
		}
		w.commit("INSERT INTO t VALUES (1, 1), (2, 1)")
		promote("DO 1")
		promote("UPDATE t SET v = 2 WHERE id = 1; INSERT INTO t VALUES (3, 1)")
		w.requireData("t:1", row(1, 1))
		w.requireData("t:3", absent)
	})
}

func TestAStandbyTakesOverFromAFrozenReader(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel, sharedState)
	first, second := w.Unstale, w.instance()
	second.Start()
	reader := func(u *testenv.Unstale) func() error {
		return func() error {
			return equal("this instance reads", true, strings.HasSuffix(second.Status().Reader, fmt.Sprint("/", u.Cmd.Process.Pid)) && second.Status().Ready)
		}
	}
	w.eventually(reader(first))
	stop := w.write()
	second.Sync()

	first.Signal(syscall.SIGSTOP)
	frozen := time.Now()
	w.eventually(reader(second))
	t.Logf("the standby took over after %s", time.Since(frozen))
	first.Signal(syscall.SIGCONT)
	w.eventually(func() error {
		return equal("the old reader stands by", true, strings.Contains(first.Tail(), "has taken over"))
	})
	stop()
	first.Sync()
	w.requireFreshOrRefilling()
	require.NoError(t, reader(second)())

	second.Stop()
	w.commit("UPDATE t SET v = -1")
	w.requireFreshOrRefilling()
}

func TestRolesRunApartAndAnOldWorkerOnlyDeletes(t *testing.T) {
	t.Parallel()
	w := prepare(t, plainTable, plainModel, sharedState)
	reader, worker := w.instance("--role", "starter"), w.instance("--role", "worker")
	w.Args = []string{"--role", "api"}
	for _, u := range []*testenv.Unstale{reader, worker, w.Unstale} {
		u.Start()
	}
	w.commit("INSERT INTO t VALUES (1, 1), (2, 1)")
	w.requireFresh()
	require.Error(t, worker.Try("GET /v1/status", "", nil), "a worker has no API")
	w.unlogged("UPDATE t SET v = 5 WHERE id = 2")
	require.Equal(t, 1, w.Job("/v1/reconciliations", `{"model":"t"}`).Progress.Drift.Stale)

	// A switch made through one instance applies on another.
	testenv.Call[string](w.Unstale, "POST /v1/switches", `{"ttl":"1m","reason":"test"}`)
	w.eventually(func() error {
		w.commit("UPDATE t SET v = v + 1 WHERE id = 1")
		return equal("the TTL is the switch's", true, w.ttl("t:1") <= time.Minute)
	})

	w.sections["models"] = `{t: {table: t, key: "t:{id}", strategy: upsert, columns: [v]}}`
	reader.Stop()
	reader.Configure(w.config())
	reader.Start()
	w.exec("UPDATE t SET v = 7 WHERE id = 1")
	w.awaitData("t:1", absent)
	worker.Stop()
	worker.Configure(w.config())
	worker.Start()
	w.Sync()
	w.requireData("t:2", `{"v":5}`)
}
