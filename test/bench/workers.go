package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/unstale/unstale/internal/testenv"
)

// workers runs the roles apart, with one worker and then three, and prints the share that each
// took. MySQL and Redis are 10 ms away: on one machine, only waiting can be shared to any gain.
func (b *bench) workers() {
	w := distinct("", "", "", 300_000, "id")
	db := b.populate(w)
	b.mysql.Database(b, "state")
	testenv.Exec(b, b.mysql.Root, "GRANT ALL ON state.* TO state")
	far := func(address string) string {
		link := testenv.StartLink(b, address)
		link.Delay(10)
		return link.Address()
	}
	text := config(far(b.mysql.Address()), far(b.redis.Address()), b.temporal.Address(), w.variants[0].models) + fmt.Sprintf("\nstate: {url: %q}", b.mysql.URL("state"))
	run := func(roles string) *testenv.Unstale {
		u := testenv.NewUnstale(b, b.binary, text)
		u.Args = []string{"--role", roles}
		u.Start()
		return u
	}
	reader := run("starter,api")
	writeBacklog := func() {
		reader.Stop()
		testenv.Exec(b, db, touch+"TRUE")
	}
	catchUp := func() {
		reader.Launch()
		reader.Sync()
	}
	const unlimited = `{"model":"m","rate_limit":100000000}`
	const published, pages = `unstale_keys_total{model="m",outcome="published"}`, `temporal_activity_execution_latency_seconds_count{activity_type="HandlePage"`
	fmt.Printf("\nworkers: %d rows, with MySQL and Redis 10 ms away\n%-15s %7s %8s  %s\n", w.rows, "", "workers", "rows/s", "shares")
	var workers []*testenv.Unstale
	for _, count := range []int{1, 3} {
		for len(workers) < count {
			workers = append(workers, run("worker"))
		}
		for _, task := range []struct {
			name, metric string
			prepare, do  func()
		}{
			{"backfill", published, func() {}, func() { reader.Job("/v1/backfills", unlimited) }},
			{"backlog", published, writeBacklog, catchUp}, // second, because so large a transaction fills no absent key
			{"reconciliation", pages, func() {}, func() { reader.Job("/v1/reconciliations", unlimited) }},
		} {
			var seconds []float64
			shares := make([]float64, count)
			total := 0.0
			note := func(sign float64) {
				for i, u := range workers {
					done := sign * u.MetricOrZero(task.metric)
					shares[i] += done
					total += done
				}
			}
			note(-1)
			for range *runs {
				task.prepare()
				seconds = append(seconds, timed(task.do))
			}
			note(1)
			for i := range shares {
				shares[i] *= 100 / total
			}
			fmt.Printf("%-15s %7d %8.0f  %.0f%%\n", task.name, count, float64(w.rows)/median(seconds, itself), shares)
		}
	}
}

// bigRows writes rows of a megabyte while Redis is frozen, and prints the most memory that takes.
func (b *bench) bigRows() {
	rows := scaled(2000)
	db := b.populate(workload{schema: "CREATE TABLE orders (id INT PRIMARY KEY, body LONGTEXT)"})
	u := b.unstale(byID()[0].models)
	u.Start()
	b.redis.Signal(syscall.SIGSTOP)
	for id := range rows {
		testenv.Exec(b, db, "INSERT INTO orders VALUES (?, REPEAT('x', 1 << 20))", id)
	}
	time.Sleep(5 * time.Second)
	b.redis.Signal(syscall.SIGCONT)
	u.Sync()
	b.verify(b.redis.Client, testenv.Rows(b, db, `SELECT CONCAT('order:', id), CONCAT('"id":', id, ',') FROM orders WHERE id % 50 = 0`))
	fmt.Printf("\nbigrows: %d rows of 1 MiB, written while Redis was frozen: peak %.0f MB\n", rows, b.peak(u.Child))
}
