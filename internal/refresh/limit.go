package refresh

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/models"
)

// recordTime is the least time that recording dead letters gets, even once the limit has passed.
const recordTime = models.Duration(time.Second)

func (r *Refresher) refreshWithinLimit(ctx context.Context, batch models.Batch) (models.Applied, error) {
	var first sync.Once
	var firstTook time.Duration
	return eachWork(ctx, batch, func(work models.Work) (models.Applied, error) {
		start := time.Now()
		applied := r.tryWork(ctx, batch, work)
		took := time.Since(start)
		first.Do(func() { firstTook = took })
		late := batch.Limit.Stall > 0 && took-firstTook >= batch.Limit.SlowShare()
		if late && len(applied.Unfinished) == 0 && len(batch.Models()) > 1 {
			applied.Slow = []string{work.Model}
		}
		if len(applied.Unfinished) > 0 {
			return applied, ctx.Err()
		}
		return applied, nil
	})
}

// tryWork tries one Work of a batch, until it is done, fails or reaches the batch's limit.
func (r *Refresher) tryWork(ctx context.Context, batch models.Batch, work models.Work) models.Applied {
	start := time.Now()
	a := r.newAttempt(batch, work, mode{keepUnfinished: true})
	err := a.progress.within(ctx, batch.Limit, func(ctx context.Context) error { return a.admitAndRun(ctx, work) })
	done := a.take()
	if len(done.right) > 0 || len(done.failed) > 0 {
		limit := models.TimeLimit{Total: max(recordTime, batch.Limit.Total-models.Duration(time.Since(start)))}
		if err != nil && batch.Limit.Stall > 0 { // keys may be stale until this returns
			limit.Stall = max(recordTime, batch.Limit.Stall)
		}
		recordErr := a.progress.within(ctx, limit, func(ctx context.Context) error {
			return r.recordDeadLetters(ctx, work.Model, batch.Origin, done.results)
		})
		if recordErr != nil { // the retry will record or close them
			done.finished = nil
			err = cmp.Or(err, fmt.Errorf("record its dead letters: %w", recordErr))
		}
	}
	r.Metrics.Outcome(work.Model, done.Outcome)

	applied := models.Applied{Outcome: done.Outcome}
	if err == nil {
		return applied
	}
	if done.failure == nil && len(done.finished) > 0 { // it made progress, and then ran out of time
		applied.Slow = []string{work.Model}
	}
	err = cmp.Or(done.failure, err) // a chunk's own error says more than the limit that followed it
	left := work
	left.Targets = without(work.Targets, slices.Concat(done.finished...))
	if len(left.Targets) > 0 {
		applied.Unfinished = []models.Unfinished{{Work: left, Cause: err.Error()}}
	}
	return applied
}

// admitAndRun is run, for the targets that Admit lets through. The others count as finished.
func (a *attempt) admitAndRun(ctx context.Context, work models.Work) error {
	admitted, refused, err := a.Admit(ctx, models.Batch{Work: []models.Work{work}})
	if err != nil {
		return err
	}
	if refused > 0 {
		outside := work.Targets
		for _, inside := range admitted.Work {
			outside = without(outside, inside.Targets)
		}
		a.note(ctx, outside, results{Outcome: models.Outcome{Refused: refused}}, 0, nil)
	}
	if len(admitted.Work) == 0 {
		return nil
	}
	return a.run(ctx, admitted.Work[0])
}

// without returns the targets whose keys are not among the others'.
func without(targets, others models.Targets) models.Targets {
	set := models.KeySetOf(others.Keys())
	return slices.DeleteFunc(slices.Clone(targets), func(t models.Target) bool { return set.Has(t.Key) })
}

// A progressClock tells when some work last finished a step: one attempt, or any on one model's keys.
type progressClock struct {
	last atomic.Pointer[time.Time]
	// model is the clock of an attempt's model, if it has one.
	model   *progressClock
	waiting atomic.Bool
}

func (c *progressClock) advance() {
	now := new(time.Now())
	c.last.Store(now)
	if c.model != nil {
		c.model.last.Store(now)
	}
}

// whileWaiting counts the model's progress as the attempt's during a wait for a slot, which other
// work on the model frees. At any other time that work must not hide a load that hangs.
func (c *progressClock) whileWaiting(acquire func() error) error {
	c.waiting.Store(true)
	defer c.waiting.Store(false)
	err := acquire()
	own := c.last.Load()
	c.last.CompareAndSwap(own, c.latest()) // unless a chunk has just advanced it
	return err
}

// latest returns the time of the last progress that counts, or nil.
func (c *progressClock) latest() *time.Time {
	waiting := c.waiting.Load() // first, since a wait that ends moves last
	own := c.last.Load()
	if waiting && c.model != nil {
		if last := c.model.last.Load(); own == nil || last != nil && last.After(*own) {
			return last
		}
	}
	return own
}

// within runs do until it returns or the limit is reached. It cancels do then, but does not wait for
// it: a call to a Redis that hangs ends only with its own timeout. Whatever do still writes is
// harmless, since a later claim or delete voids its claims.
func (c *progressClock) within(ctx context.Context, limit models.TimeLimit, do func(context.Context) error) error {
	start := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	for {
		left, err := c.timeLeft(start, limit)
		if err != nil {
			return err
		}
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(left):
		}
	}
}

// timeLeft returns how long work that began at start may go on without progress, or why it may not.
func (c *progressClock) timeLeft(start time.Time, limit models.TimeLimit) (time.Duration, error) {
	left := time.Duration(math.MaxInt64)
	if limit.Total > 0 {
		left = limit.Total.Std() - time.Since(start)
		if left <= 0 {
			return 0, fmt.Errorf("loading its keys took longer than %s", limit.Total.Std())
		}
	}
	if limit.Stall > 0 {
		if last := c.latest(); last != nil && last.After(start) {
			start = *last
		}
		left = min(left, limit.Stall.Std()-time.Since(start))
		if left <= 0 {
			return 0, fmt.Errorf("loading its keys made no progress for %s", limit.Stall.Std())
		}
	}
	return left, nil
}
