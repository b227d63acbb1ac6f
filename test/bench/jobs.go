package main

import (
	"database/sql"
	"encoding/json"
	"fmt"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

type order struct {
	ID         int64  `json:"id"`
	UserID     int    `json:"user_id"`
	MerchantID int    `json:"merchant_id"`
	Status     string `json:"status"`
	Amount     string `json:"amount"`
	Note       string `json:"note"`
	Version    int    `json:"version"`
	UpdatedAt  string `json:"updated_at"`
}

// plainCopy is the script that one would write to warm a cache: a keyset SELECT, and pipelined SETs.
func (b *bench) plainCopy(db *sql.DB) {
	pipe := b.redis.Client.Pipeline()
	for o, more := (order{}), true; more; {
		rows, err := db.QueryContext(ctx, "SELECT * FROM orders WHERE id > ? ORDER BY id LIMIT 1000", o.ID)
		testenv.Check(b, err)
		for more = false; rows.Next(); more = true {
			testenv.Check(b, rows.Scan(&o.ID, &o.UserID, &o.MerchantID, &o.Status, &o.Amount, &o.Note, &o.Version, &o.UpdatedAt))
			value, _ := json.Marshal(o)
			pipe.Set(ctx, fmt.Sprint("order:", o.ID), value, 0)
		}
		testenv.Check(b, rows.Err())
		_, err = pipe.Exec(ctx)
		testenv.Check(b, err)
	}
}

func (b *bench) jobs() {
	w := distinct("", "", "", 1_000_000, "id")
	w.then = fmt.Sprint("CREATE TABLE live LIKE orders; INSERT INTO live SELECT * FROM orders LIMIT ", liveCommits)
	b.populate(w)
	db := b.mysql.Open(b, database)
	u := b.unstale(`{m: {table: orders, key: "order:{id}", strategy: upsert, ttl: 24h}, live: {table: live, key: "live:{id}", strategy: upsert}}`)
	u.Start()
	const unlimited = `{"model":"m","rate_limit":100000000}`
	names := []string{"plain copy", "backfill", "reconciliation"}
	paths := []string{"", "/v1/backfills", "/v1/reconciliations"}
	seconds, delays := make([][]float64, len(names)), make([][]delay, len(names))
	for range *runs {
		testenv.Check(b, b.redis.Client.FlushAll(ctx).Err())
		seconds[0] = append(seconds[0], timed(func() { b.plainCopy(db) }))
		testenv.Check(b, b.redis.Client.FlushAll(ctx).Err())
		var done [2]models.Progress
		for i := range done {
			seconds[i+1] = append(seconds[i+1], timed(func() { done[i] = u.Job(paths[i+1], unlimited).Progress }))
		}
		if done[0].Published != w.rows || done[1].Keys < 2*w.rows || done[1].Drift != (models.Drift{}) {
			b.Fatalf("the jobs came to %+v", done)
		}
	}
	u.Job("/v1/backfills", `{"model":"live"}`)
	for range *runs {
		delays[0] = append(delays[0], b.live(db, "live", "set"))
		for i := 1; i < len(names); i++ {
			job := testenv.Call[api.Job](u, "POST "+paths[i], `{"model":"m"}`)
			delays[i] = append(delays[i], b.live(db, "live", "set"))
			testenv.Call[api.Job](u, "POST /v1/jobs/"+job.ID+"/cancel", "")
			u.AwaitJob(job.ID, models.Canceled)
		}
	}
	fmt.Printf("\njobs: %d rows, peak %.0f MB. The p99 is of live changes, beside no job and beside one at its default rate.\n%-15s %8s %6s %9s\n", w.rows, b.peak(u.Child), "", "rows/s", "ratio", "p99, ms")
	for i, name := range names {
		took := median(seconds[i], itself)
		fmt.Printf("%-15s %8.0f %5.2fx %9.1f %.2fx\n", name, float64(w.rows)/took, median(seconds[0], itself)/took, median(delays[i], p99), median(delays[i], p99)/median(delays[0], p99))
	}
}
