package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/testenv"
)

// A plan says what to run. The seed fixes the faults and each writer's commits, but not how they interleave.
type plan struct {
	seed          uint64
	faults, rate  int
	commits       int64
	limit         time.Duration
	matchingFault func(name string) bool
}

// run plays rounds of faults under load until the plan is met, and then lets the cache settle.
func (r *rig) run(p plan) recoveries {
	seeds := rand.New(rand.NewPCG(p.seed, 0))
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(seeds.Uint64(), 0)) }
	d := dealer{random: fork(), due: map[target][]fault{}, kinds: slices.DeleteFunc(r.faults(), func(f fault) bool { return !p.matchingFault(f.name()) })}
	if len(d.kinds) == 0 {
		r.t.Fatalf("-only matches no fault")
	}
	var writing, reading crew
	for i := range writers {
		random := fork()
		writing.start(func(ctx context.Context) { r.write(ctx, i, p.rate, random) })
	}
	for i, as := range readers {
		random := fork()
		reading.start(func(ctx context.Context) { r.read(ctx, fmt.Sprint("reader ", i), as, random) })
	}
	random := fork()
	reading.start(func(ctx context.Context) { r.fillPages(ctx, random) })
	// Syncs are asked and keys are read all through the faults, when either may fail.
	reading.start(func(ctx context.Context) { every(ctx, 300*time.Millisecond, func() { _ = r.sync() }) })
	reading.start(func(ctx context.Context) {
		every(ctx, 500*time.Millisecond, func() { _ = r.audit(ctx, "the steady audit", false) })
	})
	reading.start(func(ctx context.Context) { every(ctx, 200*time.Millisecond, r.settleDoubts) })

	times, ctx, planting := recoveries{}, context.Background(), fork()
	for (times.faults() < p.faults || r.commits.Load() < p.commits) && r.log.Now() < p.limit {
		round, began := d.deal(), r.log.Now()
		planted := r.plant(times.faults(), planting)
		d.play(round)
		took := r.awaitSync()
		r.checkPlanted(planted, round)
		testenv.Eventually(r.t, func() error { return r.audit(ctx, "the audit after a round", false) })
		var names []string
		for _, f := range round {
			names, times[f.name()] = append(names, f.name()), append(times[f.name()], took)
		}
		fmt.Fprintf(os.Stderr, "%6.1fs %4d faults %8d commits  synced in %4.1fs after %v\n", began.Seconds(), times.faults(), r.commits.Load(), took.Seconds(), names)
	}

	writing.stop()
	r.mysql.resume(func() {}) // the final audit is held to what MySQL itself says
	r.awaitSync()
	reading.stop()
	testenv.Eventually(r.t, func() error { return r.audit(ctx, "the final audit", true) })
	return times
}

// A crew is goroutines that are stopped together.
type crew struct {
	running sync.WaitGroup
	cancels []context.CancelFunc
}

func (c *crew) start(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	c.cancels = append(c.cancels, cancel)
	c.running.Go(func() { work(ctx) })
}

func (c *crew) stop() {
	for _, cancel := range c.cancels {
		cancel()
	}
	c.running.Wait()
}
