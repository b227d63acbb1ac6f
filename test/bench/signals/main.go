// Command signals measures how many single change signals a second 64 callers get accepted, against
// starting one workflow for each.
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

const (
	callers = 64
	rounds  = 3
	rows    = 1000
	target  = 5
)

const config = `
mysql: {url: %q}
redis: {url: %q}
temporal: {address: %q}
sources: {binlog: false}
models: {t: {table: t, key: "t:{id}", strategy: upsert}}`

func main() {
	length := flag.Duration("round", 3*time.Second, "how long each round lasts")
	flag.Parse()
	s := testenv.NewScript(func() int { return 1 })
	mysql := testenv.StartMySQL(s, testenv.UsualGTIDs())
	redis := testenv.StartRedis(s)
	temporal := testenv.StartTemporal(s)
	testenv.Exec(s, mysql.Database(s, "bench"), fmt.Sprintf(`CREATE TABLE t (id INT PRIMARY KEY, v INT);
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < %d) SELECT i, i FROM n`, rows))
	u := testenv.NewUnstale(s, testenv.Build(s), fmt.Sprintf(config, mysql.URL("bench"), redis.URL(), temporal.Address()))
	u.Start()

	signals := median(s, *length, u.Sync, func(n int64) error {
		return u.Try("POST /v1/changes", fmt.Sprintf(`{"id":"%d","table":"t","row":{"id":%d}}`, n, n%rows), nil)
	})
	if cached := redis.Client.Exists(context.Background(), "t:1").Val(); cached == 0 {
		s.Fatalf("the signals did not reach Redis")
	}
	u.Stop()
	// No worker runs these, which favours them: all the machine goes to accepting them.
	workflows := median(s, *length, func() {}, func(n int64) error {
		batch := models.Batch{Work: []models.Work{{Scope: models.Scope{Model: "t"}, Targets: models.TargetsOf([]string{fmt.Sprint("t:", n%rows)})}}}
		_, err := temporal.Client.ExecuteWorkflow(context.Background(), client.StartWorkflowOptions{ID: fmt.Sprint(n), TaskQueue: "bench"}, models.ApplyWorkflow, batch)
		return err
	})
	fmt.Printf("Single signals accepted a second, %d callers, medians of %d\n", callers, rounds)
	fmt.Printf("  POST /v1/changes         %8.0f\n  one workflow per signal  %8.0f\n  ratio                    %8.1fx (target %dx)\n", signals, workflows, signals/workflows, target)
	s.Exit(0)
}

// median returns the median of the rounds' rates. settle runs after each, off the clock.
func median(t testenv.T, length time.Duration, settle func(), send func(n int64) error) float64 {
	var sent atomic.Int64
	rates := make([]float64, rounds)
	for i := range rates {
		before := sent.Load()
		start := time.Now()
		var group errgroup.Group
		for range callers {
			group.Go(func() (err error) {
				for err == nil && time.Since(start) < length {
					err = send(sent.Add(1))
				}
				return err
			})
		}
		testenv.Check(t, group.Wait())
		rates[i] = float64(sent.Load()-before) / time.Since(start).Seconds()
		settle()
	}
	slices.Sort(rates)
	return rates[rounds/2]
}
