package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
)

var faultLength = flag.Duration("fault", 15*time.Second, "how long each fault of the isolation part lasts; the quiet run takes half of that")

const (
	healthyRate  = 300 // commits a second
	healthyModel = `live: {table: live, key: "live:{id}", strategy: upsert}`
	// grace is how long a fault outlasts the last commit, so that its end rescues no change that
	// would have missed a target.
	grace = 3 * time.Second
	// syncLimit is the longest wait for a sync.
	syncLimit = time.Minute
)

// A scenario is a fault in the model m, whose table is orders, or in a server.
type scenario struct {
	name, about string
	rows        int    // in orders
	schema      string // further statements
	model       string // the fields of m, apart from its table and key
	// changed is a query for the changed keys of m and their versions, if orders does not have those.
	changed string
	cluster bool
	// bounded says that the healthy model's p99 should stay within twice its quiet value.
	bounded bool
	// inject starts the fault, and returns the function that ends it.
	inject func(*trial) (lift func())
}

// A trial is one scenario on servers of its own, beside the healthy model live.
type trial struct {
	*bench
	db      *sql.DB
	cluster *testenv.Cluster // or nil
	cache   redis.UniversalClient
	service *testenv.Unstale
	healthy *probe
	// stale times how long the old values of m stay readable, in the scenarios that ask.
	stale *stopwatch
}

func commitsIn(d time.Duration) int { return int(d.Seconds() * healthyRate) }

// startTrial returns with every key cached, and with rows for the healthy model's commits for a
// length of time after the quiet run.
func (b *bench) startTrial(s scenario, length time.Duration) *trial {
	healthyRows := commitsIn(time.Second) + commitsIn(*faultLength/2) + commitsIn(length)
	w := distinct("", "", "", 0, "id")
	w.rows = s.rows
	w.then = s.schema + "CREATE TABLE live LIKE orders; " + strings.Join(inserts("live", w.fill, healthyRows), "; ")
	b.populate(w)

	t := &trial{bench: b, db: b.mysql.Open(b, database), cache: b.redis.Client}
	nodes := []*testenv.Redis{b.redis}
	if s.cluster {
		t.cluster = testenv.StartCluster(b)
		t.cache = t.cluster.Client
		nodes = t.cluster.Nodes
	}
	models := fmt.Sprintf(`{%s, m: {table: orders, key: "order:{id}", %s}}`, healthyModel, s.model)
	t.service = testenv.NewUnstale(b, b.binary, config(b.mysql.Address(), nodes[0].Address(), b.temporal.Address(), models))
	t.service.Start()
	for _, name := range []string{"live", "m"} {
		t.service.Job("/v1/backfills", fmt.Sprintf(`{"model":%q,"rate_limit":100000000}`, name))
	}
	// A new process, so that the peak memory is not that of the backfills.
	t.service.Stop()
	t.service.Start()
	t.service.Sync()

	if !s.cluster {
		t.healthy = b.newProbe(t.db, "live", "set", healthyRate, b.redis)
		return t
	}
	t.healthy = b.newProbe(t.db, "live", "set", healthyRate, nodes[:killedShard]...)
	t.healthy.ignored = t.rowsOn(nodes[killedShard])
	return t
}

// quiet measures the healthy model with no fault, after a second to warm up.
func (t *trial) quiet() delay {
	t.healthy.measure(commitsIn(time.Second))
	return t.healthy.measure(commitsIn(*faultLength / 2))
}

// isolation compares the healthy model's delay during a fault with its quiet delay.
func (b *bench) isolation(s scenario) {
	t := b.startTrial(s, *faultLength)
	quiet := t.quiet()
	lift := s.inject(t)
	t.healthy.commit(ctx, commitsIn(*faultLength))
	t.healthy.await(grace)
	if t.stale != nil {
		t.stale.await(grace)
	}
	lift()
	recovery := t.timeSync("")
	t.healthy.await(grace)

	printDelays(s, quiet, t.healthy.take())
	if t.stale != nil {
		worst := t.stale.take().worst
		printFigure("longest that m's old value was readable", worst, verdict("2000 ms", worst <= 2000))
	}
	printFigure("from the fault's end until a sync", recovery, "")
	t.finish(s, recovery)
}

// timeSync returns the milliseconds until a model is in sync or, given none, until all are.
func (t *trial) timeSync(model string) float64 {
	start := time.Now()
	if err := t.service.Try(fmt.Sprintf("POST /v1/sync?timeout=%s&model=%s", syncLimit, model), "", nil); err != nil {
		fmt.Println("the sync failed:", err)
		return never
	}
	return time.Since(start).Seconds() * 1000
}

// finish checks every changed key of both models against MySQL, unless the last sync failed.
func (t *trial) finish(s scenario, recovery float64) {
	fmt.Printf("  %-42s %9.0f MB\n", "peak memory", t.peak(t.service.Child))
	if recovery == never {
		fmt.Println("  NOT CHECKED: no sync answered")
		return
	}
	changed := func(prefix, table string) string {
		return fmt.Sprintf("SELECT CONCAT('%s:', id), version FROM %s WHERE version > 1", prefix, table)
	}
	if s.changed == "" {
		s.changed = changed("order", "orders")
	}
	t.checkKeys("live", changed("live", "live"))
	t.checkKeys("m", s.changed)
}

// checkKeys fails on a stale key. An absent one is only counted, since it breaks no guarantee.
func (t *trial) checkKeys(model, query string) {
	expected := testenv.Rows(t, t.db, query)
	absent := 0
	if len(expected) == 0 {
		t.Fatalf("no key of %s was changed", model)
	}
	for chunk := range slices.Chunk(expected, 1000) {
		keys := make([]string, len(chunk))
		for i, row := range chunk {
			keys[i] = row[0]
		}
		for i, version := range t.cachedVersions(keys) {
			if version == "" {
				absent++
			} else if version != chunk[i][1] {
				t.Fatalf("after a sync %s has version %s, and MySQL has %s", keys[i], version, chunk[i][1])
			}
		}
	}
	fmt.Printf("  changed keys of %s: %d equal MySQL, %d absent%s\n", model, len(expected)-absent, absent, verdict("none absent", absent == 0))
}

// cachedVersions returns the version that a reader would get from each key, or "" for a miss.
func (t *trial) cachedVersions(keys []string) []string {
	pipe := t.cache.Pipeline()
	for _, key := range keys {
		pipe.Get(ctx, key)
	}
	answers, _ := pipe.Exec(ctx) // each answer has its own error
	versions := make([]string, len(keys))
	for i, answer := range answers {
		if errors.Is(answer.Err(), redis.Nil) {
			continue
		}
		testenv.Check(t, answer.Err())
		_, rest, _ := strings.Cut(answer.(*redis.StringCmd).Val(), `"version":`)
		versions[i] = rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
	}
	return versions
}

// background runs work until the function that it returns is called, which waits for it.
func background(work func(running context.Context)) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var group sync.WaitGroup
	group.Go(func() { work(running) })
	return func() {
		cancel()
		group.Wait()
	}
}

func printDelays(s scenario, quiet, faulty delay) {
	fmt.Printf("\nisolation, %s, one run: %s\n", s.name, s.about)
	fmt.Printf("  %-22s %9s %9s %9s %8s\n", fmt.Sprintf("live, %d a second, ms", healthyRate), "p50", "p99", "worst", "missing")
	row := func(name string, d delay) {
		fmt.Printf("  %-22s %9s %9s %9s %8d\n", name, millis(d.p50), millis(d.p99), millis(d.worst), d.missing)
	}
	row("quiet", quiet)
	row("during the fault", faulty)
	ratio := faulty.p99 / quiet.p99
	target := ""
	if s.bounded {
		target = verdict("at most 2", ratio <= 2)
	}
	fmt.Printf("  %-42s %9.2fx%s\n", "p99 / quiet p99", ratio, target)
}

func printFigure(name string, value float64, target string) {
	fmt.Printf("  %-42s %9s ms%s\n", name, millis(value), target)
}

func millis(value float64) string {
	if value == never {
		return "never"
	}
	return fmt.Sprintf("%.0f", value)
}

func verdict(target string, met bool) string {
	if met {
		return " (target " + target + ")"
	}
	return " (target " + target + ", MISSED)"
}
