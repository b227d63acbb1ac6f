package main

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

// A sample is one run of one pipeline.
type sample struct {
	seconds, peak, queries, workflows float64
	cpu                               [4]float64 // its own, MySQL's, Redis's and Temporal's
}

var oldEntry = `{"fence":"` + strings.Repeat("0", 24) + `.","data":"` + strings.Repeat("x", 175) + `"}`

// populate makes and fills the table, without logging its rows.
func (b *bench) populate(w workload) *sql.DB {
	db := b.mysql.Database(b, database)
	db.SetMaxOpenConns(1)
	testenv.Exec(b, db, "SET sql_log_bin = 0, cte_max_recursion_depth = 100000; "+w.schema)
	for _, insert := range inserts("orders", w.fill, w.rows) {
		testenv.Exec(b, db, insert)
	}
	if w.then != "" {
		testenv.Exec(b, db, w.then)
	}
	testenv.Exec(b, db, "ANALYZE TABLE orders; SET sql_log_bin = 1")
	return db
}

// inserts returns the statements that fill a table with these values for each row number i.
func inserts(table, values string, rows int) (statements []string) {
	const format = "INSERT INTO %s WITH RECURSIVE s(i) AS (SELECT %d UNION ALL SELECT i + 1 FROM s WHERE i < %d) SELECT %s FROM s"
	for from := 1; from <= rows; from += 100_000 {
		statements = append(statements, fmt.Sprintf(format, table, from, min(from+99_999, rows), values))
	}
	return statements
}

func (b *bench) position() models.Position {
	p, err := models.ParsePosition(b.mysql.End(b))
	testenv.Check(b, err)
	return p
}

// backlog writes a log once, and times each pipeline from its launch until it has caught up.
func (b *bench) backlog(w workload) {
	db := b.populate(w)
	nodes := []*testenv.Redis{b.redis}
	var cache redis.UniversalClient = b.redis.Client
	if w.cluster {
		cluster := testenv.StartCluster(b)
		nodes = cluster.Nodes
		cache = cluster.Client
	}
	addresses := []string{b.mysql.Address(), nodes[0].Address(), b.temporal.Address()}
	for i := 0; w.delayed && i < len(addresses); i++ {
		link := testenv.StartLink(b, addresses[i])
		link.Delay([]int{2, 2, 20}[i])
		addresses[i] = link.Address()
	}
	// Each variant runs once before the backlog, and each timed run starts from a copy of that state.
	services := make([]*testenv.Unstale, len(w.variants))
	flush := func() {
		for _, node := range nodes {
			testenv.Check(b, node.Client.FlushAll(ctx).Err())
		}
	}
	for i, v := range w.variants {
		flush()
		u := testenv.NewUnstale(b, b.binary, config(addresses[0], addresses[1], addresses[2]+v.temporal, v.models))
		u.Start()
		u.Sync()
		u.Stop()
		testenv.Check(b, os.Rename(filepath.Join(u.Dir, ".unstale"), filepath.Join(u.Dir, "before")))
		services[i] = u
	}
	direct := baseline{MySQL: addresses[0], Redis: addresses[1], Cluster: w.cluster, Tables: w.tables, From: b.position(), Flush: 200 * time.Millisecond}
	for from := 0; from < w.count; from += 1000 {
		var statements []string
		for i := from; i < min(from+1000, w.count); i++ {
			statements = append(statements, w.commits(i))
		}
		testenv.Exec(b, db, strings.Join(statements, ";"))
	}
	direct.To = b.position()

	samples := make([][]sample, 1+len(w.variants))
	for range *runs {
		flush()
		b.Scope(func() {
			samples[0] = append(samples[0], b.measure(nodes, func() *process.Child { return b.startBaseline(direct) }))
		})
		if changed := testenv.Rows(b, db, "SELECT COUNT(*) FROM orders WHERE version > 1")[0][0]; w.then == "" && changed != fmt.Sprint(cache.DBSize(ctx).Val()) {
			b.Fatalf("the baseline wrote %d keys, not %s", cache.DBSize(ctx).Val(), changed)
		}
		for i, v := range w.variants {
			flush()
			samples[i+1] = append(samples[i+1], b.catchUp(services[i], nodes, cache, testenv.Rows(b, db, v.expect), v.warm))
		}
	}
	report(w, samples)
}

func (b *bench) catchUp(u *testenv.Unstale, nodes []*testenv.Redis, cache redis.UniversalClient, expected [][]string, warm bool) sample {
	b.eachKey(cache, expected, func(pipe redis.Pipeliner, key, want string) {
		if want == "NULL" || warm {
			pipe.Set(ctx, key, oldEntry, time.Hour)
		}
	})
	state := filepath.Join(u.Dir, ".unstale")
	testenv.Check(b, os.RemoveAll(state))
	testenv.Check(b, os.CopyFS(state, os.DirFS(filepath.Join(u.Dir, "before"))))
	s := b.measure(nodes, func() *process.Child {
		u.Launch()
		u.Sync()
		return u.Child
	})
	b.verify(cache, expected)
	time.Sleep(1200 * time.Millisecond) // second deletes end here, not in the next run
	testenv.Eventually(b, func() error {
		running, err := b.temporal.Client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running' AND WorkflowType NOT IN ('Aggregate', 'Inbox')"})
		if err == nil && running.GetCount() > 0 {
			err = fmt.Errorf("%d workflows are running", running.GetCount())
		}
		return err
	})
	s.workflows = u.Metric("unstale_workflows_total")
	s.peak = b.peak(u.Child)
	if u.Metric("unstale_sweeps_total") > 0 {
		b.Fatalf("the backlog was swept:\n%s", u.Tail())
	}
	u.Stop()
	return s
}

func (b *bench) measure(nodes []*testenv.Redis, run func() *process.Child) (s sample) {
	read := func(sign float64) {
		s.cpu[1] += sign * b.cpu(b.mysql.Child)
		s.cpu[3] += sign * b.cpu(b.temporal.Child)
		for _, node := range nodes {
			s.cpu[2] += sign * b.cpu(node.Child)
		}
		selects, _ := strconv.ParseFloat(testenv.Rows(b, b.mysql.Root, "SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1], 64)
		s.queries += sign * selects
	}
	read(-1)
	var child *process.Child
	s.seconds = timed(func() { child = run() })
	read(1)
	s.cpu[0] = b.cpu(child)
	s.peak = b.peak(child)
	return s
}

func (b *bench) eachKey(cache redis.UniversalClient, expected [][]string, queue func(pipe redis.Pipeliner, key, want string)) {
	for chunk := range slices.Chunk(expected, 1000) {
		_, err := cache.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, row := range chunk {
				queue(pipe, row[0], row[1])
			}
			return nil
		})
		testenv.Check(b, err)
	}
}

// verify checks every expected key.
func (b *bench) verify(cache redis.UniversalClient, expected [][]string) {
	const check = `local kind = redis.call('TYPE', KEYS[1]).ok
		local value = kind == 'none' and 'NULL' or tostring(redis.call(({string = 'GET', set = 'SCARD', zset = 'ZCARD'})[kind], KEYS[1]))
		if value == ARGV[1] or kind == 'string' and ARGV[1] ~= 'NULL' and value:find(ARGV[1], 1, true) then return 1 end
		return redis.error_reply(KEYS[1] .. ' has ' .. value .. ', not ' .. ARGV[1])`
	sum, err := cache.ScriptLoad(ctx, check).Result()
	testenv.Check(b, err)
	if len(expected) == 0 {
		b.Fatalf("no key is expected")
	}
	b.eachKey(cache, expected, func(pipe redis.Pipeliner, key, want string) { pipe.EvalSha(ctx, sum, []string{key}, want) })
}

func report(w workload, samples [][]sample) {
	fmt.Printf("\n%s: %d changes, %s\n%-11s %10s %6s %6s %22s %7s %8s %9s\n", w.name, w.changes, w.about, "", "changes/s", "ratio", "time", "CPU", "peak", "queries", "workflows")
	seconds := func(s sample) float64 { return s.seconds }
	for i, runs := range samples {
		name := "baseline"
		cpu := make([]any, 4)
		if i > 0 {
			name = w.variants[i-1].name
		}
		for j := range cpu {
			cpu[j] = median(runs, func(s sample) float64 { return s.cpu[j] })
		}
		took := median(runs, seconds)
		fmt.Printf("%-11s %10.0f %5.2fx %5.2fs %22s %4.0f MB %8.0f %9.0f\n", name, float64(w.changes)/took, median(samples[0], seconds)/took, took,
			fmt.Sprintf("%.2f + %.2f %.2f %.2f", cpu...), median(runs, func(s sample) float64 { return s.peak }),
			median(runs, func(s sample) float64 { return s.queries }), median(runs, func(s sample) float64 { return s.workflows }))
	}
}
