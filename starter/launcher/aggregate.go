package launcher

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// An aggregate is what the calls to one model's Aggregate workflow share.
type aggregate struct {
	observer *Observer
	// sending lets one update wait for acceptance at a time. A worker echoes the input of each update
	// that it accepts, and Temporal terminates a workflow whose worker answers with more than 4 MB.
	sending *semaphore.Weighted
}

func (l *Launcher) aggregate(model string) *aggregate {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.aggregates[model] == nil {
		observer := l.Observer(l.deployment.AggregateID(model))
		observer.failures = 2 // keys that are deleted stay absent for an interval, which one failure is not worth
		l.aggregates[model] = &aggregate{observer: observer, sending: semaphore.NewWeighted(1)}
	}
	return l.aggregates[model]
}

// Recompute returns once a model's Aggregate has made the keys right, or ctx has ended. It starts
// the workflow if need be. Meanwhile it reports each fault, and nil when there is none.
func (l *Launcher) Recompute(ctx context.Context, model string, in models.Recompute, report func(*models.Fault)) error {
	a := l.aggregate(model)
	defer a.observer.Watch(ctx, time.Second, report)()
	workedAt := time.Now()
	for range wait.Backoff(ctx, 50*time.Millisecond, time.Second) {
		handle, err := l.sendUpdate(ctx, a, model, in)
		if err == nil {
			err = handle.Get(ctx, nil)
			workedAt = time.Now()
		}
		_, tooManyOpen := errors.AsType[*serviceerror.ResourceExhausted](err)
		switch {
		case err == nil:
			return nil
		case tooManyOpen, temporal.Failed(err, models.ClosingError):
			workedAt = time.Now()
		case ctx.Err() == nil && time.Since(workedAt) >= l.fallbackAfter:
			report(&models.Fault{Cause: "send keys to its workflow in Temporal: " + err.Error(), Workflow: a.observer.id, TemporalOut: true})
		}
	}
	return ctx.Err()
}

// StopAggregate terminates a model's Aggregate, with the keys that it has taken. The next keys start another.
func (l *Launcher) StopAggregate(ctx context.Context, model string) {
	l.terminate(ctx, l.deployment.AggregateID(model))
}

// sendUpdate returns once the workflow has accepted or refused the keys.
func (l *Launcher) sendUpdate(ctx context.Context, a *aggregate, model string, in models.Recompute) (client.WorkflowUpdateHandle, error) {
	if err := a.sending.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer a.sending.Release(1)
	update := client.UpdateWorkflowOptions{
		WorkflowID: a.observer.id, UpdateName: models.DirtyUpdate, Args: []any{in}, WaitForStage: client.WorkflowUpdateStageAccepted,
	}
	handle, err := l.temporal.UpdateWorkflow(ctx, update)
	if !temporal.IsNotFound(err) {
		return handle, err
	}
	options := l.named("", model)
	options.ID = a.observer.id
	if _, err := start(ctx, l, options, models.AggregateWorkflow, in.Batch, models.Aggregate{Model: model}); err != nil {
		return nil, err
	}
	return l.temporal.UpdateWorkflow(ctx, update)
}
