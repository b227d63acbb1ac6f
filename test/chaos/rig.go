package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/test/chaos/history"
)

// A rig is one deployment. unstale reaches each server through a link; the application goes
// straight there, so that it goes on writing and reading while unstale is cut off.
type rig struct {
	t            *testenv.Script
	log          *history.Recorder
	mysql        *mysqlSide
	redis        *redisSide
	temporal     *testenv.Temporal
	temporalLink *testenv.Link
	unstale      *testenv.Unstale
	commits      atomic.Int64 // that were acknowledged
	plantedKept  int          // keys that were found unchanged after their round
}

func startRig(t *testenv.Script, log *history.Recorder) *rig {
	r := &rig{t: t, log: log, temporal: testenv.StartTemporal(t)}
	r.mysql, r.redis, r.temporalLink = startMySQL(r), startRedis(r), testenv.StartLink(t, r.temporal.Address())
	r.unstale = testenv.NewUnstale(t, testenv.Build(t), fmt.Sprintf(`
mysql: {url: %q}
redis: {url: %q, sentinel: {master: %s}}
temporal: {address: %q, workflows_per_second: 3}
proof: {keys: 0} # it would mend what the checker is to find
models: %s`, testenv.MySQLURL(r.mysql.link.Address(), database), r.redis.sentinel.URL(), testenv.SentinelMaster, r.temporalLink.Address(), modelsYAML))
	r.unstale.Start()
	return r
}

func (r *rig) record(part history.History) { testenv.Check(r.t, r.log.Add(part)) }

func (r *rig) recordRead(read history.Read) {
	if len(read.Cells) > 0 {
		r.record(history.History{Reads: []history.Read{read}})
	}
}

// rollBack records that do replaces a server with a copy that was whole at a time.
func (r *rig) rollBack(kept history.Instant, do func()) {
	began := r.log.Now()
	do()
	r.record(history.History{Rollbacks: []history.Rollback{{Span: r.log.Since(began), Kept: kept}}})
}

// sync asks for one, and records it if it answers.
func (r *rig) sync() error {
	began := r.log.Now()
	err := r.unstale.Try("POST /v1/sync?timeout=20s", "", nil)
	if err == nil {
		r.record(history.History{Syncs: []history.Span{r.log.Since(began)}})
	}
	return err
}

// awaitSync returns how long it took for one to answer.
func (r *rig) awaitSync() time.Duration {
	began := time.Now()
	testenv.Within(r.t, 5*time.Minute, func() error {
		if err := r.sync(); err != nil {
			return fmt.Errorf("sync: %w; unstale's log ends with:\n%s", err, r.unstale.Tail())
		}
		return nil
	})
	return time.Since(began)
}

// every calls do, at most once in each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ctx.Err() == nil; <-ticks {
		do()
	}
}
