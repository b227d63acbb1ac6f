package workflows

import (
	"errors"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// Job runs every kind of job, such as a replay, a backfill or a reconciliation. One activity finds
// the next page of keys, and another handles it, several pages at once and on any worker.
func Job(ctx workflow.Context, run models.JobRun) (models.Progress, error) {
	j := &job{JobRun: run, pauses: workflow.GetSignalChannel(ctx, models.PauseSignal)}
	if j.Job.ID == "" { // a schedule started it
		j.Job.ID = workflow.GetInfo(ctx).WorkflowExecution.ID
		j.Job.CreatedAt = workflow.Now(ctx)
	}
	j.Job.Status = models.Running
	if err := workflow.SetQueryHandler(ctx, models.ProgressQuery, j.describe); err != nil {
		return j.Job.Progress, err
	}
	workflow.Go(ctx, j.followPauses)

	err := j.handlePages(ctx)
	if err == nil && !j.reachedLastPage {
		j.drainPauses()
		return j.Job.Progress, workflow.NewContinueAsNewError(ctx, models.JobWorkflows[j.Job.Kind], j.JobRun)
	}
	j.setResult(ctx, err)
	uncanceled, _ := workflow.NewDisconnectedContext(ctx)
	recordErr := j.record(uncanceled)
	if err != nil {
		return j.Job.Progress, err
	}
	return j.Job.Progress, recordErr
}

type job struct {
	models.JobRun
	pauses          workflow.ReceiveChannel
	reachedLastPage bool
	runningPages    int
	firstFailure    error // of a page
}

func (j *job) describe() (models.Job, error) { return j.Job, nil }

// followPauses keeps Job.Paused at the value of the latest signal.
func (j *job) followPauses(ctx workflow.Context) {
	for open := true; open; {
		open = j.pauses.Receive(ctx, &j.Job.Paused)
	}
}

// drainPauses takes the signals that are still unread, which continuing as new would drop.
func (j *job) drainPauses() {
	for j.pauses.Len() > 0 {
		j.pauses.ReceiveAsync(&j.Job.Paused)
	}
}

// handlePages handles pages until the last is done or the history is long.
func (j *job) handlePages(ctx workflow.Context) error {
	if err := j.record(ctx); err != nil {
		return err
	}
	for pages := 0; !j.reachedLastPage && !historyIsLong(ctx, pages); pages++ {
		var page models.Page
		if err := workflow.ExecuteActivity(durably(ctx), models.NextPageActivity, j.JobRun).Get(ctx, &page); err != nil {
			return err
		}
		if err := j.awaitTurn(ctx); err != nil {
			return err
		}
		j.advance(page)
		if page.Batch.Len() > 0 {
			j.startPage(ctx, page)
		}
	}
	if err := workflow.Await(ctx, func() bool { return j.runningPages == 0 }); err != nil {
		return err
	}
	return j.firstFailure
}

// awaitTurn waits until another page may start. It fails if an earlier page has.
func (j *job) awaitTurn(ctx workflow.Context) error {
	if err := workflow.Await(ctx, func() bool { return j.runningPages < j.Job.Task.ParallelPages() }); err != nil {
		return err
	}
	if j.firstFailure != nil {
		return j.firstFailure
	}
	if j.Job.Paused {
		return j.awaitResume(ctx)
	}
	return nil
}

// awaitResume waits for the end of a pause, and records the job on both sides of it.
func (j *job) awaitResume(ctx workflow.Context) error {
	if err := j.record(ctx); err != nil {
		return err
	}
	if err := workflow.Await(ctx, func() bool { return !j.Job.Paused }); err != nil {
		return err
	}
	return j.record(ctx)
}

// advance moves the job's cursor and progress past a page.
func (j *job) advance(page models.Page) {
	j.Cursor = page.Cursor
	j.reachedLastPage = page.Last
	j.Job.Progress.Add(page.Progress)
	j.Job.Progress.Phase = page.Progress.Phase
	j.Job.Progress.Percent = page.Progress.Percent
}

// startPage handles a page in the background.
func (j *job) startPage(ctx workflow.Context, page models.Page) {
	work := j.Job.Work(page.Progress.Phase, page.Batch)
	j.runningPages++
	workflow.Go(ctx, func(ctx workflow.Context) {
		var progress models.Progress
		err := workflow.ExecuteActivity(durably(ctx), models.HandlePageActivity, work).Get(ctx, &progress)
		if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
			_ = failure.Details(&progress) // what it did before it stopped, if it says
		}
		if j.firstFailure == nil {
			j.firstFailure = err
		}
		j.Job.Progress.Add(progress)
		j.runningPages--
	})
}

// setResult marks the job as ended, by err if that is not nil.
func (j *job) setResult(ctx workflow.Context, err error) {
	j.Job.FinishedAt = new(workflow.Now(ctx))
	j.Job.Paused = false
	switch {
	case err == nil:
		j.Job.Status = models.Completed
		j.Job.Progress.Percent = 100
	case temporal.IsCanceledError(err):
		j.Job.Status = models.Canceled
	default:
		j.Job.Status = models.Failed
		j.Job.Error = failureMessage(err)
	}
}

// failureMessage is an activity's own message, without the ids that Temporal wraps around it.
func failureMessage(err error) string {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return failure.Message()
	}
	return err.Error()
}

// record saves the job in the store, which outlives Temporal's retention.
func (j *job) record(ctx workflow.Context) error {
	return workflow.ExecuteActivity(durably(ctx), models.RecordJobActivity, j.Job).Get(ctx, nil)
}
