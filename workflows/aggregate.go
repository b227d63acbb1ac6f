package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// aggregateIdle is how long an Aggregate waits for keys before it ends. The next ones start another.
const aggregateIdle = time.Hour

// Aggregate recomputes one model's dirty keys, at most once in its interval. Each update is
// answered only when its keys are right, so a sender that gets an error sends them again, and none
// is lost however the workflow ends.
func Aggregate(ctx workflow.Context, in models.Aggregate) error {
	a := &aggregate{Aggregate: in}
	if err := workflow.SetQueryHandler(ctx, models.PendingQuery, a.describe); err != nil {
		return err
	}
	if err := workflow.SetUpdateHandlerWithOptions(ctx, models.DirtyUpdate, a.take, workflow.UpdateHandlerOptions{Validator: a.admit}); err != nil {
		return err
	}
	for !a.closing || a.hasPending() {
		arrived, err := workflow.AwaitWithTimeout(ctx, aggregateIdle, a.hasPending)
		if err != nil {
			return err
		}
		if !arrived && !a.hasPending() { // keys may come in the same task as the timeout
			return nil
		}
		if err := a.awaitInterval(ctx); err != nil {
			return err
		}
		if err := a.recompute(ctx); err != nil {
			return err
		}
		a.closing = a.closing || historyIsLong(ctx, a.roundsDone)
	}
	if err := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, models.AggregateWorkflow, a.Aggregate)
}

type aggregate struct {
	models.Aggregate
	interval    time.Duration
	pending     models.Batch // the keys of the next round
	runningKeys int
	roundsBegun int
	roundsDone  int
	closing     bool // it takes no more keys, and will continue as new
}

func (a *aggregate) hasPending() bool { return len(a.pending.Work) > 0 }

func (a *aggregate) admit(models.Recompute) error {
	if a.closing {
		return temporal.NewApplicationError("continuing as new; send the keys again", models.ClosingError)
	}
	return nil
}

// take adds keys to the next round, and returns when that is done.
func (a *aggregate) take(ctx workflow.Context, in models.Recompute) error {
	a.pending = a.pending.Merge(in.Batch)
	a.interval = in.Interval.Std()
	round := a.roundsBegun + 1
	return workflow.Await(ctx, func() bool { return a.roundsDone >= round })
}

// awaitInterval returns once the interval has passed since the last round. An update may change it meanwhile.
func (a *aggregate) awaitInterval(ctx workflow.Context) error {
	for {
		interval := a.interval
		left := a.LastRun.Add(interval).Sub(workflow.Now(ctx))
		if left <= 0 {
			return nil
		}
		changed, err := workflow.AwaitWithTimeout(ctx, left, func() bool { return a.interval != interval })
		if err != nil || !changed {
			return err
		}
	}
}

// recompute runs a round on the pending keys.
func (a *aggregate) recompute(ctx workflow.Context) error {
	batch := a.pending
	a.pending = models.Batch{}
	a.runningKeys = batch.Len()
	a.LastRun = workflow.Now(ctx)
	a.roundsBegun++
	for _, part := range batch.Split(batch.Len()) {
		if err := workflow.ExecuteActivity(durably(ctx), models.RefreshActivity, part).Get(ctx, nil); err != nil {
			return err
		}
	}
	a.runningKeys = 0
	a.roundsDone++
	return nil
}

func (a *aggregate) describe() (models.Pending, error) {
	pending := models.Pending{Keys: a.pending.Len(), Running: a.runningKeys, LastRun: a.LastRun}
	for _, work := range a.pending.Work {
		pending.Sample = append(pending.Sample, work.Targets[:min(len(work.Targets), 20)].Keys()...)
	}
	return pending, nil
}
