package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
)

func TestReshardingLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t)
	w := start(t, plainTable, `
  t: {table: t, key: "t:{id}", strategy: upsert}
  all: {table: t, key: all, strategy: sorted_set, member: "{id}", score: v}`, inCluster(cluster))
	stop := w.write()
	w.eventually(func() error { return equal("changes are being applied", true, len(w.present("t:0")) > 0) })
	for _, key := range []string{"all", "t:1", "t:2", "t:3", "t:4", "t:5", "all"} {
		cluster.MoveSlot(t, key)
	}
	stop()
	w.Sync()
	w.requireFreshOrRefilling()
	w.commit("UPDATE t SET v = v + 1")
	w.requireFresh()
	require.Zero(t, w.Job("/v1/reconciliations", `{"model":"all"}`).Progress.Drift)
}

func TestASlowOrRateLimitingTemporalLosesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.StartTemporal(t, "--dynamic-config-value", "frontend.namespaceRPS=6")
	link := testenv.StartLink(t, server.Address())
	w := start(t, plainTable, plainModel, func(w *world) { w.temporal = server }, section("temporal", fmt.Sprintf("{address: %q}", link.Address())))
	w.commit("INSERT INTO t VALUES (100, 1)")
	stop := w.write()
	w.eventually(func() error {
		return equal("a call was refused", true, w.MetricOrZero("temporal_request_resource_exhausted_total") > 0)
	})
	link.Delay(3000)
	w.exec("UPDATE t SET v = 2 WHERE id = 100")
	w.eventually(func() error { return equal("the old value is gone", true, w.data("t:100") != row(100, 1)) })
	stop()
	link.Mend()
	w.Sync()
	w.requireFreshOrRefilling()
}

func TestADeadListedReplicaDelaysNothingAndIsSweptWhenItReturns(t *testing.T) {
	t.Parallel()
	gtids := testenv.UsualGTIDs()
	primary, replica := testenv.StartMySQL(t, gtids), testenv.StartMySQL(t, gtids)
	w := prepare(t, plainTable, bothModels, onMySQL(primary))
	w.sections["mysql"] = fmt.Sprintf("{url: %q, replicas: [%q], replica_wait: 1s}", primary.URL(w.name), replica.URL(w.name))
	replica.Kill()
	w.Configure(w.config())
	w.Start()
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.requireFresh()
	w.awaitSecondDeletes()
	w.eventually(func() error {
		sweeps := testenv.Call[api.List[api.Job]](w.Unstale, "GET /v1/jobs?kind=sweep", "").Items
		return equal("a sweep names the replica", true, len(sweeps) == 1 && strings.Contains(sweeps[0].Error, replica.Address()))
	})
	w.awaitProblem("a replica was too far behind")
	w.Sync()

	replica.Start()
	w.plant("app:1") // as read from it before it has caught up
	replica.Follow(t, primary, 0)
	w.awaitGone("app:1")
}

func TestRowsOfAnySizePassWhileRedisIsPaused(t *testing.T) {
	t.Parallel()
	w := start(t, "CREATE TABLE t (id INT PRIMARY KEY, v INT, body LONGTEXT)", `
  t: {table: t, key: "t:{id}", strategy: upsert, columns: [id, v]}
  whole: {table: t, key: "whole:{id}", strategy: upsert, where: id > 0}`, ownMySQL(testenv.UsualGTIDs(), "--max-allowed-packet=64M"))
	w.server.Signal(syscall.SIGSTOP)
	w.exec("INSERT INTO t SELECT i, i, REPEAT('x', 1 << 20) FROM " + numbers(20))
	w.exec("INSERT INTO t VALUES (0, 0, REPEAT('x', 17 << 20))") // an event of more than one packet
	w.server.Signal(syscall.SIGCONT)
	w.Sync()
	w.requireFresh()
	require.Greater(t, w.redis.StrLen(ctx, "whole:20").Val(), int64(1<<20))
}
