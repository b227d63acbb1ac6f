package dispatch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/pending"
)

// An applier makes keys right, or at least safe. The same queues run each kind.
type applier interface {
	// apply returns the keys that still need a workflow. It reports to the task why.
	apply(ctx context.Context, t task) (left []models.Work)
}

// A task is a batch to apply.
type task struct {
	batch models.Batch
	// items has the pending work of each of its models.
	items map[string]*pending.Item
	// report is told of a model's fault and, with nil, that the fault has ended.
	report func(model string, fault *models.Fault)
}

func (t task) ageOf(model string) pending.Age { return t.items[model].Age() }

// maxKeyWait bounds the wait for keys that are running in another workflow.
const maxKeyWait = 10 * time.Second

// attemptApplier runs ApplyChanges, which tries once.
type attemptApplier struct {
	d *Dispatcher
	// shared says that other models may be waiting for the same workflow, and that its batch has paid for it.
	shared bool
}

func (a attemptApplier) apply(ctx context.Context, t task) (left []models.Work) {
	d := a.d
	keyWait := min(d.SlowRefresh, maxKeyWait)
	if a.shared && !d.Budget.Unlimited() {
		keyWait = 0
	}
	run := d.runningKeys.Start(ctx, t.batch, keyWait, t.ageOf)
	run.Batch.Limit = a.limit(run.Batch.Len())
	var mu sync.Mutex
	var parts errgroup.Group
	parts.SetLimit(3)
	for i, part := range run.Batch.Split(run.Batch.Len()) {
		parts.Go(func() error {
			unfinished := part.Work
			if a.shared && i == 0 || d.Budget.Spend(ctx) == nil {
				unfinished = a.attempt(ctx, t, part)
			}
			mu.Lock()
			defer mu.Unlock()
			left = append(left, unfinished...)
			return nil
		})
	}
	_ = parts.Wait() // none fails
	if d.runningKeys.End(run) {
		d.Batcher.Wake()
	}
	if d.followUp(ctx, without(run.Batch, left), t) != nil {
		return run.Batch.Work
	}
	return left
}

// limit lets a model's own workflow run for as long as it makes progress. A shared one must also end soon.
func (a attemptApplier) limit(keys int) models.TimeLimit {
	const keysPerPeriod = 5000 // a batch of a backlog takes longer for every model
	limit := models.TimeLimit{Stall: models.Duration(a.d.SlowRefresh)}
	if a.shared {
		limit.Total = limit.Stall * models.Duration(1+keys/keysPerPeriod)
	}
	return limit
}

func (a attemptApplier) attempt(ctx context.Context, t task, part models.Batch) (left []models.Work) {
	var workflow string
	applied, fault := a.d.Workflows.Attempt(ctx, part, func(id string) {
		workflow = id
		if a.shared {
			for _, model := range part.Models() {
				t.items[model].SetReason("workflow " + id)
			}
		}
	})
	if ctx.Err() != nil {
		return part.Work
	}
	if fault != nil {
		for _, model := range part.Models() {
			t.report(model, fault)
		}
		return part.Work
	}
	for _, unfinished := range applied.Unfinished {
		t.report(unfinished.Model, &models.Fault{Cause: unfinished.Cause, Workflow: workflow})
		left = append(left, unfinished.Work)
	}
	return left
}

// without returns a batch less some of its keys.
func without(batch models.Batch, left []models.Work) models.Batch {
	if len(left) == 0 {
		return batch
	}
	removed := models.Batch{Work: left}.Dirty()
	rest := models.Batch{Origin: batch.Origin}
	for _, work := range batch.Work {
		keys := removed[work.Scope]
		work.Targets = slices.DeleteFunc(slices.Clone(work.Targets), func(t models.Target) bool { return keys.Has(t.Key) })
		if len(work.Targets) > 0 {
			rest.Work = append(rest.Work, work)
		}
	}
	return rest
}

// retryApplier runs RetryModel, which tries until it succeeds. It takes nothing from the budget.
type retryApplier struct {
	d      *Dispatcher
	id     queueID
	faults *faults
}

func (a retryApplier) apply(ctx context.Context, t task) []models.Work {
	model := a.id.model
	in := models.Retry{Cause: a.faults.lastCause(), Batch: t.batch}
	applied, err := a.d.Workflows.Retry(ctx, a.id.workflowName(), in, func(workflow string, fault *models.Fault) {
		if fault != nil {
			t.report(model, fault)
		} else {
			a.faults.retryingIn(workflow)
		}
	})
	if err != nil {
		return t.batch.Work
	}
	if took := applied.LongestLoad.Std(); took > a.d.SlowRefresh { // its next keys would hold up a shared workflow again
		a.faults.stillSlow(fmt.Sprintf("loading its keys takes %s, which is over limits.slow_refresh", took.Round(100*time.Millisecond)))
	} else {
		t.report(model, nil)
	}
	if a.d.followUp(ctx, t.batch, t) != nil {
		return t.batch.Work
	}
	return nil
}
