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
	for !a.closing || len(a.pending.Work) > 0 {
		arrived, err := workflow.AwaitWithTimeout(ctx, aggregateIdle, func() bool { return len(a.pending.Work) > 0 })
		if err != nil || !arrived && len(a.pending.Work) == 0 {
			return err
		}
		if err := a.recompute(ctx); err != nil {
			return err
		}
		a.closing = a.closing || historyIsLong(ctx, a.rounds)
	}
	if err := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, models.AggregateWorkflow, a.Aggregate)
}

type aggregate struct {
	models.Aggregate
	interval time.Duration
	pending  models.Batch
	running  int
	begun    int // rounds
	rounds   int // finished
	closing  bool
}

func (a *aggregate) admit(models.Recompute) error {
	if a.closing {
		return temporal.NewApplicationError("continuing as new; send the keys again", models.ClosingError)
	}
	return nil
}

func (a *aggregate) take(ctx workflow.Context, in models.Recompute) error {
	a.pending, a.interval = a.pending.Merge(in.Batch), in.Interval.Std()
	round := a.begun + 1
	return workflow.Await(ctx, func() bool { return a.rounds >= round })
}

func (a *aggregate) recompute(ctx workflow.Context) error {
	for interval := a.interval; workflow.Now(ctx).Before(a.LastRun.Add(interval)); interval = a.interval {
		reconfigured, err := workflow.AwaitWithTimeout(ctx, a.LastRun.Add(interval).Sub(workflow.Now(ctx)), func() bool { return a.interval != interval })
		if err != nil {
			return err
		}
		if !reconfigured {
			break
		}
	}
	batch := a.pending
	a.pending, a.running, a.LastRun = models.Batch{}, batch.Len(), workflow.Now(ctx)
	a.begun++
	for _, part := range batch.Split(batch.Len()) {
		if err := workflow.ExecuteActivity(durably(ctx), models.RefreshActivity, part).Get(ctx, nil); err != nil {
			return err
		}
	}
	a.running = 0
	a.rounds++
	return nil
}

func (a *aggregate) describe() (models.Pending, error) {
	pending := models.Pending{Keys: a.pending.Len(), Running: a.running, LastRun: a.LastRun}
	for _, work := range a.pending.Work {
		pending.Sample = append(pending.Sample, work.Targets[:min(len(work.Targets), 20)].Keys()...)
	}
	return pending, nil
}
