package batcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/pending"
)

// RunningKeys keeps each key in one shared workflow at a time. Otherwise each workflow would void
// the claim of the one before, and a key under constant writes might never be published.
type RunningKeys struct {
	Pending *pending.Tracker
	// Claims reports whether a model's workflows can get in each other's way. Deletes cannot.
	Claims func(model string) bool

	mu      sync.Mutex
	running map[string][]*runningWork // by model
	// freed are keys that were deferred, and whose workflow has ended. The next batch takes them.
	freed []*runningWork
	ended wait.Cond
}

// runningWork is one scope's keys in a running workflow.
type runningWork struct {
	models.Work
	// deferred are those of the keys that have changed again. item is nil until there is one.
	deferred models.Dirty
	item     *pending.Item
}

// A Run is the keys that one workflow may work on.
type Run struct {
	Batch models.Batch
	works []*runningWork
}

// Start marks a batch's keys as running. It waits up to maxWait for those that are running already,
// and then defers them: they are left out of the Run, and keep the age that ageOf gives their model.
// The keys of each Work must be in the order of models.SortKeys.
func (r *RunningKeys) Start(ctx context.Context, batch models.Batch, maxWait time.Duration, ageOf func(model string) pending.Age) Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	if maxWait > 0 {
		r.ended.Within(ctx, maxWait, &r.mu, func() bool { return !slices.ContainsFunc(batch.Work, r.overlaps) })
	}
	run := Run{Batch: batch}
	run.Batch.Work = nil
	for _, work := range batch.Work {
		for _, other := range r.running[work.Model] {
			work.Targets = r.deferShared(work, other, ageOf)
		}
		if len(work.Targets) == 0 {
			continue
		}
		run.Batch.Work = append(run.Batch.Work, work)
		if r.Claims(work.Model) {
			run.works = append(run.works, &runningWork{Work: work})
		}
	}
	if r.running == nil {
		r.running = map[string][]*runningWork{}
	}
	for _, work := range run.works {
		r.running[work.Model] = append(r.running[work.Model], work)
	}
	return run
}

func (r *RunningKeys) overlaps(work models.Work) bool {
	return slices.ContainsFunc(r.running[work.Model], func(other *runningWork) bool {
		return len(sharedIndexes(work.Targets, other.Targets)) > 0
	})
}

// deferShared defers those of work's keys that other has too, and returns the rest.
func (r *RunningKeys) deferShared(work models.Work, other *runningWork, ageOf func(string) pending.Age) models.Targets {
	shared := sharedIndexes(work.Targets, other.Targets)
	if len(shared) == 0 {
		return work.Targets
	}
	age := ageOf(work.Model)
	if other.item == nil {
		other.deferred = models.Dirty{}
		other.item = r.Pending.Add(pending.Work{Age: age, Model: work.Model, Reason: "keys that wait for their last workflow"})
	}
	var rest models.Targets
	next := 0
	for _, i := range shared {
		other.deferred.In(work.Scope).AddTargets(work.Targets[i : i+1])
		rest = append(rest, work.Targets[next:i]...)
		next = i + 1
	}
	other.item.Update(func(w *pending.Work) {
		w.Age = w.Older(age)
		w.Keys = other.deferred.Len()
	})
	return append(rest, work.Targets[next:]...)
}

// sharedIndexes returns the indexes in a of the keys that b has too. Both are sorted.
func sharedIndexes(a, b models.Targets) (shared []int) {
	for i, j := 0, 0; i < len(a) && j < len(b); {
		switch order := models.CompareKeys(a[i].Key, b[j].Key); {
		case order < 0:
			i = seek(a, i+1, b[j].Key)
		case order > 0:
			j = seek(b, j+1, a[i].Key)
		default:
			shared = append(shared, i)
			i++
			j++
		}
	}
	return shared
}

// seek returns the first index from start on whose key is not before key. It looks ever further
// ahead, so that it is quick whether that index is near or far.
func seek(targets models.Targets, start int, key string) int {
	end := start
	for step := 1; end < len(targets) && models.CompareKeys(targets[end].Key, key) < 0; step *= 2 {
		start = end + 1
		end += step
	}
	between := targets[start:min(end, len(targets))]
	offset, _ := slices.BinarySearchFunc(between, key, func(t models.Target, key string) int { return models.CompareKeys(t.Key, key) })
	return start + offset
}

// End marks a run's keys as no longer running. It reports whether deferred keys now need a batch.
func (r *RunningKeys) End(run Run) (freed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, work := range run.works {
		r.running[work.Model] = slices.DeleteFunc(r.running[work.Model], func(w *runningWork) bool { return w == work })
		if work.item != nil {
			r.freed = append(r.freed, work)
			freed = true
		}
	}
	r.ended.Broadcast()
	return freed
}

// JoinFreed moves the deferred keys whose workflows have ended into a batch. Call it just before
// that batch starts. Were they to go through the Batcher, a newer batch could always get in first.
func (r *RunningKeys) JoinFreed(batch *Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, work := range r.freed {
		batch.join(work.Model, work.deferred, work.item)
	}
	r.freed = nil
}
