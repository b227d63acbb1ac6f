package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/batcher"
	"github.com/unstale/unstale/starter/health"
)

// followUp hands on what must happen after some of a request's keys have been made right.
func (d *Dispatcher) followUp(ctx context.Context, done models.Batch, r request) error {
	for _, work := range done.Work {
		m := d.models[work.Model]
		if m == nil {
			continue
		}
		if work.Kind == models.Keys {
			d.Sampler.Note(m.Name, work.Targets)
		}
		var queues []*batcher.Queue
		if len(m.Purgers) > 0 {
			queues = append(queues, d.purgeQueue(m))
		}
		if d.needsSecondDelete(m) {
			queues = append(queues, d.secondDeleteQueue(m, work.Kind))
		}
		for _, q := range queues {
			if err := q.AddWork(ctx, work, r.ageOf(m.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// purgeQueue saves the keys whose URLs must be called. The checkpoint waits for the store, and
// nothing waits for the endpoint.
func (d *Dispatcher) purgeQueue(m *catalog.Model) *batcher.Queue {
	save := func(ctx context.Context, delivery batcher.Delivery) error {
		all := models.KeySet{}
		for _, work := range delivery.Batch.Work {
			all.AddTargets(work.Targets)
		}
		for _, p := range m.Purgers {
			keys := slices.DeleteFunc(all.Targets().Keys(), func(key string) bool { return !p.Concerns(key) })
			if err := d.Health.RetryForever(ctx, health.UsingState, func() error { return d.Purges.Add(ctx, p.PurgeEntry, keys) }); err != nil {
				return err
			}
		}
		return nil
	}
	return getQueue(d, queueID{purpose: forPurges, model: m.Name}, func() *batcher.Queue {
		return batcher.NewQueue(d.Overflow, batcher.QueueOptions{
			Reason: "the purges of " + m.Name + " to be saved", FollowUp: true, MinInterval: 500 * time.Millisecond, Parallel: 1, Deliver: save,
		})
	})
}

// needsSecondDelete reports whether an application can put an old value back. One that read a
// generation before it changed writes under the old number, where only a replica can mislead it.
func (d *Dispatcher) needsSecondDelete(m *catalog.Model) bool {
	return !m.Fills() && (d.Replicas.HasReplicas() || m.OnlyDeletes() && m.SecondDelete > 0)
}

// secondDeleteQueue gathers the keys of all models with one delay into one workflow a second. The
// checkpoint passes them once Temporal has that workflow. Patterns need a scan of Redis, so each
// model runs one of those at a time, however long it takes.
func (d *Dispatcher) secondDeleteQueue(m *catalog.Model, kind models.TargetKind) *batcher.Queue {
	id, scans := queueID{purpose: forSecondDelete, delay: m.SecondDelete}, kind == models.Patterns
	if scans {
		id = queueID{purpose: forSecondScan, model: m.Name}
	}
	return getQueue(d, id, func() *batcher.Queue {
		options := batcher.QueueOptions{Reason: fmt.Sprintf("second deletes after %s", m.SecondDelete), FollowUp: true, MinInterval: time.Second, Parallel: 2}
		if scans {
			options.Reason = "second deletes of the patterns of " + m.Name
			options.Parallel = 1
		}
		options.Deliver = func(ctx context.Context, delivery batcher.Delivery) error {
			return d.deleteAgain(ctx, m.SecondDelete, models.Batch{Work: d.complete(delivery.Batch).Work}, scans)
		}
		return batcher.NewQueue(d.Overflow, options)
	})
}

// deleteAgain starts the workflows of a second delete and, with await, waits for their end.
func (d *Dispatcher) deleteAgain(ctx context.Context, delay models.Duration, all models.Batch, await bool) error {
	in := models.SecondDelete{Delay: delay}
	if d.Replicas.HasReplicas() {
		in.Replicas = &models.Barrier{}
		in.ReplicaWait = d.Replicas.ReplicaWait()
		err := d.Health.RetryForever(ctx, health.AskingMySQL, func() (err error) {
			*in.Replicas, err = d.Replicas.Barrier(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, batch := range all.Split(all.Len()) {
		if err := d.Health.RetryForever(ctx, health.RunningWorkflows, func() error { return d.Workflows.SecondDelete(ctx, batch, in, await) }); err != nil {
			return err
		}
	}
	return nil
}
