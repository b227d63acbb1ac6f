package dispatch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/batcher"
	"github.com/unstale/unstale/starter/pending"
)

// A modelQueue applies some of one model's keys in workflows of their own.
//
// Keys enter waiting. While all is well, the first applier makes them right. While the queue is
// stuck they are deleted instead, and move to deleted, from which the retry applier fills them.
type modelQueue struct {
	d                *Dispatcher
	id               queueID
	faults           *faults
	first, retry     applier
	waiting, deleted *batcher.Queue
}

// newWorkflowQueue returns a queue that runs ApplyChanges, and RetryModel once it is stuck.
func (d *Dispatcher) newWorkflowQueue(id queueID, reason string) *modelQueue {
	q := d.newModelQueue(id,
		// With two full batches under way, Redis has work while the next one's workflow starts.
		batcher.QueueOptions{Reason: reason, MinInterval: 100 * time.Millisecond, MaxWait: 500 * time.Millisecond, Parallel: 2},
		batcher.QueueOptions{MinInterval: time.Second, Parallel: 1})
	q.first = attemptApplier{d: d}
	q.retry = retryApplier{d: d, id: id, faults: q.faults}
	return q
}

// newModelQueue returns a queue that still needs its appliers.
func (d *Dispatcher) newModelQueue(id queueID, waiting, deleted batcher.QueueOptions) *modelQueue {
	q := &modelQueue{d: d, id: id, faults: &faults{model: id.model, log: d.Log}}
	waiting.Model = id.model
	waiting.Deliver = q.deliverWaiting
	q.waiting = batcher.NewQueue(d.Overflow, waiting)
	deleted.Model = id.model
	deleted.Reason = cmp.Or(deleted.Reason, "deleted keys of "+id.model+" to be filled again")
	deleted.Deliver = q.deliverDeleted
	q.deleted = batcher.NewQueue(d.Overflow, deleted)
	return q
}

// Run implements queue.
func (q *modelQueue) Run(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() { q.waiting.Run(ctx) })
	both.Go(func() { q.deleted.Run(ctx) })
	both.Wait()
}

// Flush implements queue.
func (q *modelQueue) Flush() {
	q.waiting.Flush()
	q.deleted.Flush()
}

func (q *modelQueue) add(ctx context.Context, changes batcher.Changes) error {
	return q.d.addOrSweep(ctx, q.waiting, q.id.model, changes)
}

// faultMemory is how long a fault outlasts the queue's last keys, if no retry has ended it. A slow
// model then does not hold up a shared workflow with each of its changes.
const faultMemory = time.Minute

func (q *modelQueue) idleFor() time.Duration { return min(q.waiting.IdleFor(), q.deleted.IdleFor()) }

func (q *modelQueue) isStuck() bool {
	fault := q.faults.current()
	if fault != nil && min(q.idleFor(), time.Since(fault.Since)) > faultMemory {
		q.faults.set(nil)
		return false
	}
	return fault != nil
}

// currentFault returns the fault that keys are waiting for, or nil.
func (q *modelQueue) currentFault() *models.Fault {
	if q.idleFor() > 0 {
		return nil
	}
	return q.faults.current()
}

func (q *modelQueue) deliverWaiting(ctx context.Context, delivery batcher.Delivery) error {
	return q.deliver(ctx, delivery, q.waiting, func(ctx context.Context, t task) []models.Work {
		if q.isStuck() {
			return q.deleteThenQueue(ctx, delivery, t)
		}
		return q.applyFirst(ctx, delivery, t)
	})
}

// applyFirst applies keys while all is well. What it leaves comes round again, to be deleted.
func (q *modelQueue) applyFirst(ctx context.Context, delivery batcher.Delivery, t task) []models.Work {
	left := q.first.apply(ctx, t)
	if len(left) == 0 {
		q.d.observeDelay(delivery.Source)
	}
	return left
}

// deleteThenQueue deletes keys, and only then queues them to be filled. While Redis refuses, they
// are queued as well, so that a workflow shows the retries and their cause.
func (q *modelQueue) deleteThenQueue(ctx context.Context, delivery batcher.Delivery, t task) []models.Work {
	for try := range wait.Backoff(ctx, 50*time.Millisecond, 500*time.Millisecond) {
		failed := false
		t.report = func(string, *models.Fault) { failed = true }
		unfilled := deleteApplier{q.d}.apply(ctx, t)
		t.batch.Work = unfilled
		if (try == 1 || !failed) && q.d.addOrSweep(ctx, q.deleted, q.id.model, delivery.HandOn(unfilled)) != nil {
			break
		}
		if !failed {
			return nil
		}
	}
	return t.batch.Work
}

func (q *modelQueue) deliverDeleted(ctx context.Context, delivery batcher.Delivery) error {
	return q.deliver(ctx, delivery, q.deleted, func(ctx context.Context, t task) []models.Work {
		return inParts(ctx, t, q.retry)
	})
}

// inParts applies a task one payload at a time, and stops at the first that leaves keys.
func inParts(ctx context.Context, t task, a applier) []models.Work {
	return eachPart(t, t.batch.Split(t.batch.Len()), func(t task) []models.Work { return a.apply(ctx, t) })
}

// eachPart calls apply for each part of a task until one leaves keys. It returns those, and the later parts'.
func eachPart(t task, parts []models.Batch, apply func(task) []models.Work) []models.Work {
	for i, part := range parts {
		t.batch = part
		if left := apply(t); len(left) > 0 {
			left = slices.Clone(left)
			for _, later := range parts[i+1:] {
				left = append(left, later.Work...)
			}
			return left
		}
	}
	return nil
}

// deliver calls apply with the keys that still belong in this queue, and puts back those that it
// leaves. It cuts apply short if the model is paused, or a shard goes down or comes back.
func (q *modelQueue) deliver(ctx context.Context, delivery batcher.Delivery, from *batcher.Queue, apply func(context.Context, task) []models.Work) error {
	downShards := q.d.Shards.DownShards()
	batch, err := q.divert(ctx, delivery)
	if err != nil || len(batch.Work) == 0 {
		return err
	}
	applying, stop := until(ctx, func() bool {
		return q.d.isPaused(q.id.model) || q.followsShards() && !slices.Equal(downShards, q.d.Shards.DownShards())
	})
	defer stop()
	left := apply(applying, task{
		batch:  q.d.complete(batch),
		items:  map[string]*pending.Item{q.id.model: delivery.Item},
		report: func(_ string, fault *models.Fault) { q.faults.set(fault) },
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	from.PutBack(delivery.HandOn(left))
	return nil
}

// followsShards reports whether the queue hands the keys of a shard that is down to that shard's queue.
func (q *modelQueue) followsShards() bool { return q.id.purpose == forModel || q.id.purpose == forRate }

// divert hands on the keys that are paused now, or whose shard is down, and returns the rest.
func (q *modelQueue) divert(ctx context.Context, delivery batcher.Delivery) (models.Batch, error) {
	d, model := q.d, q.id.model
	paused, shardDown := d.isPaused(model), q.followsShards() && len(d.Shards.DownShards()) > 0
	if !paused && !shardDown {
		return delivery.Batch, nil
	}
	changes := delivery.HandOn(delivery.Batch.Work)
	var err error
	if paused {
		err = d.divertPaused(ctx, d.models[model], changes)
	} else {
		err = d.divertDownShards(ctx, model, changes)
	}
	return changes.Dirty.Batch(delivery.Origin), err
}

// until returns a context that ends once done is true.
func until(ctx context.Context, done func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go wait.Every(ctx, pollInterval, func() {
		if done() {
			cancel()
		}
	})
	return ctx, cancel
}
