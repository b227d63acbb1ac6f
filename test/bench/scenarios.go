package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/internal/wait"
)

const (
	stuckRate = 10 // commits a second to a locked or slow model
	// killedShard is the Cluster node that is killed. It is the last, which no client has as its seed.
	killedShard = 2
)

func scenarios() []scenario {
	stuckRows := max(int(faultLength.Seconds()*stuckRate), 1)
	return []scenario{
		{
			name: "locked", about: "LOCK TABLES on m's table, with ten writes a second by the locking session",
			rows: stuckRows, model: "strategy: upsert", bounded: true,
			inject: func(t *trial) func() { return t.block("LOCK TABLES orders WRITE", "UNLOCK TABLES", stuckRows) },
		},
		{
			// The query waits for a lock, and gives up after ten seconds. Unlike SLEEP, that can be ended at once.
			name: "slow", about: "m is rebuilt by a query of 10 s, and changed ten times a second",
			rows: stuckRows, bounded: true,
			model:  `strategy: rebuild, query: "SELECT id, version FROM orders WHERE id = :id AND GET_LOCK('slow', 10) + COALESCE(RELEASE_LOCK('slow'), 0) >= 0"`,
			inject: func(t *trial) func() { return t.block("DO GET_LOCK('slow', 60)", "DO RELEASE_LOCK('slow')", stuckRows) },
		},
		{
			name: "parent", about: "a row whose lookup names 9,000 keys of m is changed 50 times a second",
			rows: 9000,
			schema: `CREATE TABLE merchants (merchant_id INT PRIMARY KEY, version INT NOT NULL);
				INSERT INTO merchants VALUES (1, 1); UPDATE orders SET merchant_id = 1;`,
			model: `strategy: rebuild, query: "SELECT id, merchants.version FROM orders JOIN merchants USING (merchant_id) WHERE id = :id", ` +
				`watch: {table: merchants, lookup: "SELECT id FROM orders WHERE merchant_id = :merchant_id"}`,
			changed: "SELECT CONCAT('order:', id), merchants.version FROM orders JOIN merchants USING (merchant_id)",
			inject:  (*trial).changeParent,
		},
		{
			name: "shard", about: "one of three Cluster shards is killed; both models change on all three, and live is timed on the other two",
			rows: stuckRows, model: "strategy: upsert", cluster: true, bounded: true,
			inject: func(t *trial) func() { return t.killShard(stuckRows) },
		},
	}
}

// repeat calls do at once and then at a steady rate, with 1, 2 and so on, until running ends.
func repeat(running context.Context, rate int, do func(n int)) {
	start := time.Now()
	for n := 1; running.Err() == nil; n++ {
		do(n)
		_ = wait.Sleep(running, time.Until(start.Add(time.Duration(n)*time.Second/time.Duration(rate))))
	}
}

// changeOrders changes each of so many rows once, and tells sending of each.
func (t *trial) changeOrders(db *sql.DB, rows int, sending func(id int)) (stop func()) {
	return background(func(running context.Context) {
		repeat(running, stuckRate, func(id int) {
			if id <= rows {
				sending(id)
				testenv.Exec(t, db, touch+"id = ?", id)
			}
		})
	})
}

// block takes a lock that the loads of m wait for, and changes its rows in the same session.
func (t *trial) block(lock, unlock string, rows int) (lift func()) {
	session := t.mysql.Open(t, database)
	session.SetMaxOpenConns(1)
	testenv.Exec(t, session, lock)
	t.stale = newStopwatch()
	stopWriting := t.changeOrders(session, rows, t.stale.start)
	stopWatching := background(func(running context.Context) { wait.Every(running, 20*time.Millisecond, t.noteOldValuesGone) })
	return func() {
		stopWriting()
		stopWatching() // an old value that is still readable now counts as never gone
		testenv.Exec(t, session, unlock)
	}
}

// noteOldValuesGone reads the keys, since no event tells: a claimed entry still serves its old value.
func (t *trial) noteOldValuesGone() {
	ids := t.stale.pending()
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = fmt.Sprint("order:", id)
	}
	for i, version := range t.cachedVersions(keys) {
		if version != "1" {
			t.stale.stop(ids[i])
		}
	}
}

func (t *trial) changeParent() (lift func()) {
	return background(func(running context.Context) {
		repeat(running, 50, func(int) { testenv.Exec(t, t.db, "UPDATE merchants SET version = version + 1") })
	})
}

// killShard saves the shard first, so that it returns with old values for the last check to find.
func (t *trial) killShard(rows int) (lift func()) {
	for _, node := range t.cluster.Nodes {
		testenv.Check(t, node.Client.ConfigSet(ctx, "cluster-require-full-coverage", "no").Err())
	}
	shard := t.cluster.Nodes[killedShard]
	testenv.Check(t, shard.Client.Save(ctx).Err())
	shard.Kill()
	stopWriting := t.changeOrders(t.db, rows, func(int) {})
	return func() {
		stopWriting()
		shard.Start()
		t.cluster.AwaitHealthy(t)
	}
}

// rowsOn returns the ids of the healthy model's keys on a node.
func (t *trial) rowsOn(node *testenv.Redis) map[int]bool {
	keys, err := node.Client.Keys(ctx, "live:*").Result()
	testenv.Check(t, err)
	ids := map[int]bool{}
	for _, key := range keys {
		id, err := strconv.Atoi(strings.TrimPrefix(key, "live:"))
		testenv.Check(t, err)
		ids[id] = true
	}
	return ids
}
