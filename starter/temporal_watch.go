package starter

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
)

// outageInterval is how often Temporal is checked for an outage.
const outageInterval = 250 * time.Millisecond

// watchTemporal runs the fallback from FallbackAfter into an outage until workflows finish again.
func (s *starter) watchTemporal(ctx context.Context) {
	watch := temporalWatch{starter: s, healthyAt: time.Now()}
	for sleep(ctx, outageInterval) == nil {
		if !watch.isOut(ctx) {
			continue
		}
		s.Log.Warn("Temporal is not running workflows; deleting dirty keys until it does")
		s.fallback.Store(true)
		deleting, stop := context.WithCancel(ctx)
		var done sync.WaitGroup
		o := s.beginOutage()
		done.Go(func() { s.deleteOnly(deleting, o) })
		if watch.awaitReturn(ctx) == nil {
			s.Log.Info("Temporal is running workflows again")
		}
		stop()
		done.Wait()
		s.fallback.Store(false)
		s.workers.Go(func() { s.endOutage(s.work, o) })
	}
}

// A temporalWatch tells when an outage of Temporal begins and ends.
type temporalWatch struct {
	*starter
	// healthyAt is when Temporal last answered, or there was no reason to ask it.
	healthyAt time.Time
}

// isOut reports whether Temporal has taken no workflow, or answered no health check, for FallbackAfter.
func (w *temporalWatch) isOut(ctx context.Context) bool {
	t := w.launcher.traffic()
	if t.unstarted >= w.FallbackAfter {
		return true
	}
	// Work that does not finish may only be slow, or waiting for Redis, so Temporal itself is asked.
	suspect := t.stalled >= outageInterval
	if t.running == 0 {
		suspect = w.ledger.oldest(needsWorkflow) != none || len(w.dueSweeps()) > 0
	}
	if !suspect || w.temporalAnswers(ctx) {
		w.healthyAt = time.Now()
		return false
	}
	return ctx.Err() == nil && time.Since(w.healthyAt) >= w.FallbackAfter
}

func (s *starter) temporalAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.FallbackAfter)
	defer cancel()
	_, err := s.Temporal.CheckHealth(ctx, &client.CheckHealthRequest{})
	return err == nil
}

// awaitReturn waits until a workflow has finished or, if none is running, until Temporal answers.
func (w *temporalWatch) awaitReturn(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
		t := w.launcher.traffic()
		if t.finished.After(began) && t.unstarted < w.FallbackAfter {
			w.healthyAt = t.finished
			return nil
		}
		if t.running == 0 && !w.isOut(ctx) {
			return ctx.Err()
		}
	}
}
