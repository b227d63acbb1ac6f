package dispatch

import (
	"context"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/batcher"
	"github.com/unstale/unstale/starter/health"
)

// divertPaused moves the keys that a switch pauses out of changes, to be parked in the store. A
// switch that covers the whole model also takes the keys that were read before it was set.
func (d *Dispatcher) divertPaused(ctx context.Context, m *catalog.Model, changes batcher.Changes) error {
	whole := m.WhollyPausedBy(d.State.Switches())
	for scope, keys := range changes.Dirty {
		if scope.PausedBy == 0 && whole == 0 {
			continue
		}
		delete(changes.Dirty, scope)
		if scope.PausedBy == 0 {
			scope.PausedBy = whole
		}
		if err := d.pauseQueue(m.Name).Add(ctx, changes.With(models.Dirty{scope: keys})); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) isPaused(model string) bool {
	m := d.models[model]
	return m != nil && m.WhollyPausedBy(d.State.Switches()) != 0
}

// pauseQueue gathers a model's paused keys, and parks them once a second.
func (d *Dispatcher) pauseQueue(model string) *batcher.Queue {
	return getQueue(d, queueID{purpose: forPause, model: model}, func() *batcher.Queue {
		return batcher.NewQueue(d.Overflow, batcher.QueueOptions{
			Model: model, Reason: "paused changes to " + model + " to be saved", MinInterval: time.Second, Parallel: 1, Deliver: d.park,
		})
	})
}

func (d *Dispatcher) park(ctx context.Context, delivery batcher.Delivery) error {
	for _, work := range d.complete(delivery.Batch).Work {
		batch := models.Batch{Work: []models.Work{work}}
		if err := d.Health.RetryForever(ctx, health.UsingState, func() error { return d.State.Park(ctx, work.PausedBy, batch) }); err != nil {
			return err
		}
	}
	return nil
}
