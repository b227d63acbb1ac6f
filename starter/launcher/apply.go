package launcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// Attempt runs ApplyChanges on a batch that has a Limit, and calls named with the workflow's id. It
// gives up with a fault as soon as Temporal, rather than a model, holds the workflow up.
func (l *Launcher) Attempt(ctx context.Context, batch models.Batch, named func(id string)) (models.Applied, *models.Fault) {
	l.running.Add(1)
	defer l.running.Add(-1)
	options := l.options("apply", batch)
	options.EnableEagerStart = true
	named(options.ID)
	run, err := l.startWithin(ctx, options, batch)
	if err != nil {
		return models.Applied{}, &models.Fault{Cause: err.Error(), TemporalOut: true}
	}
	waiting, giveUp := context.WithCancel(ctx)
	var fault *models.Fault
	stop := l.Observer(options.ID).Watch(waiting, time.Second, func(found *models.Fault) {
		if found != nil {
			fault = found
			giveUp()
		}
	})
	applied, err := result(waiting, run)
	giveUp()
	stop()
	switch {
	case err == nil:
		return applied, nil
	case fault != nil:
		return applied, fault
	default:
		return applied, &models.Fault{Cause: "its workflow did not finish in Temporal: " + err.Error(), Workflow: options.ID}
	}
}

// startWithin tries to start ApplyChanges until Temporal counts as out.
func (l *Launcher) startWithin(ctx context.Context, options client.StartWorkflowOptions, batch models.Batch) (run client.WorkflowRun, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.fallbackAfter)
	defer cancel()
	for range wait.Backoff(ctx, 50*time.Millisecond, time.Second) {
		run, err = start(ctx, l, options, models.ApplyWorkflow, batch, batch)
		if err == nil {
			break
		}
	}
	return run, err
}

// result waits for a workflow that applies keys. One that fails only to show in the UI what it
// could not do has a result too.
func result(ctx context.Context, run client.WorkflowRun) (applied models.Applied, err error) {
	err = run.Get(ctx, &applied)
	if failure, ok := errors.AsType[*sdk.ApplicationError](err); ok {
		switch failure.Type() {
		case models.UnfinishedError, models.DeadLettersError, models.RefusedError:
			err = failure.Details(&applied)
		}
	}
	return applied, err
}

// Retry runs a stuck model's own workflow until it succeeds, and starts it again if it is
// terminated or lost. Meanwhile it reports each fault, and nil when Temporal has no fault to tell.
// If ctx ends first, it terminates the workflow.
//
// name makes the workflow's id. It takes the place of one that an earlier reader left running.
func (l *Launcher) Retry(ctx context.Context, name string, in models.Retry, report func(workflow string, fault *models.Fault)) (models.Applied, error) {
	l.running.Add(1)
	defer l.running.Add(-1)
	options := l.named("stuck-"+name, fmt.Sprintf("%d keys, because %s", in.Batch.Len(), in.Cause))
	options.WorkflowIDConflictPolicy = enums.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING
	failedSince, started := time.Now(), false
	for range wait.Backoff(ctx, 50*time.Millisecond, time.Second) {
		run, err := start(ctx, l, options, models.RetryWorkflow, in.Batch, in)
		if err != nil {
			if ctx.Err() == nil && time.Since(failedSince) >= l.fallbackAfter {
				report("", &models.Fault{Cause: err.Error(), TemporalOut: true})
			}
			continue
		}
		started = true
		// Many models may be stuck at once, and for long, so Temporal is asked less often.
		stop := l.Observer(options.ID).Watch(ctx, 3*time.Second, func(fault *models.Fault) { report(options.ID, fault) })
		applied, err := result(ctx, run)
		stop()
		if err == nil {
			return applied, nil
		}
		failedSince = time.Now()
	}
	if started {
		l.terminate(ctx, options.ID)
	}
	return models.Applied{}, ctx.Err()
}

func (l *Launcher) terminate(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	// If this fails, the workflow retries until it succeeds, or the next one replaces it.
	_ = l.temporal.TerminateWorkflow(ctx, id, "", "its keys were paused, or handed to another workflow")
}
