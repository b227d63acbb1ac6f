package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
)

// NextPage finds the next keys of a job.
func (a *Activities) NextPage(ctx context.Context, run models.JobRun) (models.Page, error) {
	defer heartbeat(ctx)()
	page, err := a.Jobs.NextPage(withWorkflow(ctx), run)
	return page, refuseIfPermanent(err, models.Progress{})
}

// HandlePage does a job's work on a page of keys.
func (a *Activities) HandlePage(ctx context.Context, page models.PageWork) (models.Progress, error) {
	defer heartbeat(ctx)()
	progress, err := a.Jobs.HandlePage(withWorkflow(ctx), page)
	return progress, refuseIfPermanent(err, models.Progress{Keys: progress.Published + progress.Deleted, Outcome: progress.Outcome})
}

// RecordJob saves where a job stands.
func (a *Activities) RecordJob(ctx context.Context, job models.Job) error {
	return a.Store.SaveJob(ctx, job)
}

// refuseIfPermanent ends a job on a fault that would only recur. done is what it did before that.
func refuseIfPermanent(err error, done models.Progress) error {
	if mysql.Permanent(err) {
		return temporal.NewNonRetryableApplicationError(err.Error(), models.RefusedError, nil, done)
	}
	return err
}
