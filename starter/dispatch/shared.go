package dispatch

import (
	"context"
	"maps"
	"sync"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/batcher"
	"github.com/unstale/unstale/starter/pending"
)

// sharedTask lists the keys that will share a workflow as pending work of their own models.
func (d *Dispatcher) sharedTask(origin models.Origin, byModel map[string]batcher.Changes) task {
	all, items := models.Dirty{}, map[string]*pending.Item{}
	for model, changes := range byModel {
		maps.Copy(all, changes.Dirty)
		items[model] = d.Pending.Add(pending.Work{Age: changes.Age, Model: model, Reason: "a workflow to start", Keys: changes.Dirty.Len()})
	}
	return task{batch: d.complete(all.Batch(origin)), items: items}
}

// applyShared runs the shared workflow. A model that it could not finish steps aside.
func (d *Dispatcher) applyShared(ctx context.Context, t task, source batcher.Source) error {
	var mu sync.Mutex
	faults := map[string]models.Fault{}
	t.report = func(model string, fault *models.Fault) {
		mu.Lock()
		defer mu.Unlock()
		faults[model] = *fault
	}
	left := map[string][]models.Work{}
	for _, work := range (attemptApplier{d: d, shared: true}).apply(ctx, t) {
		left[work.Model] = append(left[work.Model], work)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	d.observeDelay(source)
	for model, item := range t.items {
		if left[model] == nil {
			item.Done()
		}
	}
	if len(left) > 0 {
		d.Shards.Probe(ctx) // the fault may be a shard's, and not the model's
	}
	for model, work := range left {
		changes := batcher.Changes{Source: source, Dirty: models.Batch{Work: work}.Dirty(), Age: t.ageOf(model)}
		if err := d.stepAside(ctx, model, faults[model], changes); err != nil {
			return err
		}
		t.items[model].Done()
	}
	return nil
}

// stepAside moves a model's unfinished keys to its own queue. Unless a shard is to blame for them,
// the model is stuck from now on, and its later keys go there too.
func (d *Dispatcher) stepAside(ctx context.Context, model string, fault models.Fault, changes batcher.Changes) error {
	keys := changes.Dirty.Len()
	if err := d.divertDownShards(ctx, model, changes); err != nil {
		return err
	}
	q := d.ownQueue(model)
	if changes.Dirty.Len() == keys {
		q.faults.begin(fault)
	}
	return q.add(ctx, changes)
}
