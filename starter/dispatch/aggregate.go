package dispatch

import (
	"cmp"
	"context"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/batcher"
)

// scanInterval is the least time between two scans for a model's patterns.
const scanInterval = models.Duration(time.Second)

func isAggregate(m *catalog.Model, scope models.Scope) bool {
	return m.MinInterval > 0 || scope.Kind == models.Patterns
}

// aggregateQueue sends keys to the model's long-running workflow, a few times in each of its intervals.
func (d *Dispatcher) aggregateQueue(m *catalog.Model) *modelQueue {
	id := queueID{purpose: forAggregate, model: m.Name}
	return getQueue(d, id, func() *modelQueue {
		interval := cmp.Or(m.MinInterval, scanInterval)
		// Each delivery has one update open, and Temporal lets a workflow have ten.
		waiting := batcher.QueueOptions{Reason: "the next recompute of " + m.Name, MinInterval: 200 * time.Millisecond, MaxWait: interval.Std() / 6, Parallel: 8}
		deleted := waiting
		deleted.Parallel = 2
		q := d.newModelQueue(id, waiting, deleted)
		q.first = aggregateApplier{d: d, interval: interval, givesUp: true}
		q.retry = aggregateApplier{d: d, interval: interval}
		return q
	})
}

// aggregateApplier has a model's Aggregate apply keys at its next run. A long run is no fault, since
// that is what min_interval is for.
type aggregateApplier struct {
	d        *Dispatcher
	interval models.Duration
	// givesUp says to leave the keys at the first fault, so that they are deleted.
	givesUp bool
}

func (a aggregateApplier) apply(ctx context.Context, r request) []models.Work {
	model := r.batch.Work[0].Model
	return eachPart(r, r.batch.Split(r.batch.Len()), func(r request) []models.Work {
		waiting, giveUp := context.WithCancel(ctx)
		defer giveUp()
		err := a.d.Workflows.Recompute(waiting, model, models.Recompute{Batch: r.batch, Interval: a.interval}, func(fault *models.Fault) {
			r.report(model, fault)
			if fault != nil && a.givesUp {
				giveUp()
			}
		})
		if err != nil && a.d.isPaused(model) { // all its keys are about to be parked
			a.d.Workflows.StopAggregate(ctx, model)
		}
		if err != nil || a.d.followUp(ctx, r.batch, r) != nil {
			return r.batch.Work
		}
		r.report(model, nil)
		return nil
	})
}
