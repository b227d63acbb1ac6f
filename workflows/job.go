package workflows

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// Job runs a replay, a backfill, a reconciliation or any of their kin. One activity finds the next
// page of keys, and another handles it, several pages at once and on any worker.
func Job(ctx workflow.Context, run models.JobRun) (models.Progress, error) {
	j := &job{JobRun: run, pauses: workflow.GetSignalChannel(ctx, models.PauseSignal)}
	if j.Job.ID == "" { // a schedule started it
		j.Job.ID, j.Job.CreatedAt = workflow.GetInfo(ctx).WorkflowExecution.ID, workflow.Now(ctx)
	}
	j.Job.Status = models.Running
	if err := workflow.SetQueryHandler(ctx, models.ProgressQuery, func() (models.Job, error) { return j.Job, nil }); err != nil {
		return j.Job.Progress, err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for j.pauses.Receive(ctx, &j.Job.Paused) {
		}
	})

	finished, err := j.work(ctx)
	if err == nil && !finished {
		for j.pauses.ReceiveAsync(&j.Job.Paused) {
		}
		return j.Job.Progress, workflow.NewContinueAsNewError(ctx, models.JobWorkflows[j.Job.Kind], j.JobRun)
	}
	j.conclude(ctx, err)
	detached, _ := workflow.NewDisconnectedContext(ctx)
	if recordErr := j.record(detached); err == nil {
		err = recordErr
	}
	return j.Job.Progress, err
}

type job struct {
	models.JobRun
	pauses   workflow.ReceiveChannel
	handling int   // pages
	failure  error // the first
}

// work handles pages until the last is done or the history is long.
func (j *job) work(ctx workflow.Context) (finished bool, err error) {
	err = j.record(ctx)
	for pages := 0; err == nil && !finished && !historyIsLong(ctx, pages); pages++ {
		var page models.Page
		if err = workflow.ExecuteActivity(durably(ctx), models.NextPageActivity, j.JobRun).Get(ctx, &page); err != nil {
			break
		}
		if err = j.awaitTurn(ctx); err != nil {
			break
		}
		j.Job.Progress.Add(page.Progress)
		j.Cursor, j.Job.Progress.Phase, j.Job.Progress.Percent, finished = page.Cursor, page.Progress.Phase, page.Progress.Percent, page.Last
		if page.Batch.Len() > 0 {
			j.handle(ctx, page)
		}
	}
	if err == nil {
		err = workflow.Await(ctx, func() bool { return j.handling == 0 })
	}
	if err == nil {
		err = j.failure
	}
	return finished, err
}

// awaitTurn waits until another page may be handled.
func (j *job) awaitTurn(ctx workflow.Context) error {
	if err := workflow.Await(ctx, func() bool { return j.handling < j.Job.Task.ParallelPages() }); err != nil {
		return err
	}
	if j.Job.Paused && j.failure == nil {
		if err := j.record(ctx); err != nil {
			return err
		}
		if err := workflow.Await(ctx, func() bool { return !j.Job.Paused }); err != nil {
			return err
		}
		return j.record(ctx)
	}
	return j.failure
}

func (j *job) handle(ctx workflow.Context, page models.Page) {
	work := j.Job.Work(page.Progress.Phase, page.Batch)
	j.handling++
	workflow.Go(ctx, func(ctx workflow.Context) {
		var progress models.Progress
		err := workflow.ExecuteActivity(durably(ctx), models.HandlePageActivity, work).Get(ctx, &progress)
		if refusal, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			_ = refusal.Details(&progress) // what it did before it stopped, if it says
		}
		if j.failure == nil {
			j.failure = err
		}
		j.Job.Progress.Add(progress)
		j.handling--
	})
}

func (j *job) conclude(ctx workflow.Context, err error) {
	j.Job.FinishedAt, j.Job.Paused = new(workflow.Now(ctx)), false
	switch cause, isOurs := errors.AsType[*temporal.ApplicationError](err); {
	case err == nil:
		j.Job.Status, j.Job.Progress.Percent = models.Completed, 100
	case temporal.IsCanceledError(err):
		j.Job.Status = models.Canceled
	case isOurs:
		j.Job.Status, j.Job.Error = models.Failed, cause.Message()
	default:
		j.Job.Status, j.Job.Error = models.Failed, err.Error()
	}
}

// record saves the job in the store, which outlives Temporal's retention.
func (j *job) record(ctx workflow.Context) error {
	return workflow.ExecuteActivity(durably(ctx), models.RecordJobActivity, j.Job).Get(ctx, nil)
}
