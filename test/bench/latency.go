package main

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
)

const (
	liveRate    = 1000 // commits a second
	liveCommits = 5 * liveRate
)

// live measures the delay of single-row commits to a table.
func (b *bench) live(db *sql.DB, table, event string) (d delay) {
	b.Scope(func() { d = b.newProbe(db, table, event, liveRate, b.redis).measure(liveCommits) })
	return d
}

func (b *bench) latency() {
	w := distinct("", "", "", 0, "id")
	w.rows = liveCommits
	b.populate(w)
	db := b.mysql.Open(b, database)
	direct := func(flush time.Duration) func() delay {
		return func() delay {
			from := b.position()
			testenv.Exec(b, db, touch+"id = 1")
			b.startBaseline(baseline{MySQL: b.mysql.Address(), Redis: b.redis.Address(), Tables: w.tables, From: from, To: b.position(), Flush: flush})
			return b.live(db, "orders", "set")
		}
	}
	// The keys are cached beforehand, so that the only SET is the one that publishes.
	service := func(strategy, event, temporal string) func() delay {
		return func() delay {
			u := testenv.NewUnstale(b, b.binary, config(b.mysql.Address(), b.redis.Address(), b.temporal.Address()+temporal, model("orders:{id}", "strategy: "+strategy)))
			u.Start()
			if strategy == "upsert" {
				u.Job("/v1/backfills", `{"model":"m"}`)
			} else {
				b.eachKey(b.redis.Client, testenv.Rows(b, db, "SELECT CONCAT('orders:', id), note FROM orders"), func(pipe redis.Pipeliner, key, value string) { pipe.Set(ctx, key, value, 0) })
			}
			return b.live(db, "orders", event)
		}
	}
	names := []string{"baseline, every 200 ms", "upsert", "baseline, every event", "invalidate", "the same, 1 workflow/s"}
	samples := make([][]delay, len(names))
	for range *runs {
		for i, run := range []func() delay{direct(200 * time.Millisecond), service("upsert", "set", ""), direct(0), service("invalidate", "del", ""), service("invalidate", "del", ", workflows_per_second: 1")} {
			testenv.Check(b, b.redis.Client.FlushAll(ctx).Err())
			b.Scope(func() { samples[i] = append(samples[i], run()) })
		}
	}
	fmt.Printf("\nlatency: commit to cache at %d commits a second, in ms\n%-23s %7s %7s %s\n", liveRate, "", "p50", "p99", "p99 / baseline's")
	for i, name := range names {
		fmt.Printf("%-23s %7.1f %7.1f %.2fx\n", name, median(samples[i], p50), median(samples[i], p99), median(samples[i], p99)/median(samples[min(i/2*2, 2)], p99))
	}
}

func (b *bench) idle() {
	db := b.populate(distinct("", "", "", 10_000, "id"))
	u := b.unstale(byID()[0].models)
	u.Start()
	testenv.Exec(b, db, touch+"TRUE")
	u.Sync()
	time.Sleep(2 * time.Second)
	workflows := u.Metric("unstale_workflows_total")
	var shares []float64
	for range *runs {
		before := b.cpu(u.Child)
		took := timed(func() { time.Sleep(10 * time.Second) })
		shares = append(shares, 100*(b.cpu(u.Child)-before)/took)
	}
	fmt.Printf("\nidle: %.1f%% of a core, %.0f workflows\n", median(shares, itself), u.Metric("unstale_workflows_total")-workflows)
}
