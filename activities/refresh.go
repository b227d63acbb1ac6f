package activities

import (
	"context"

	"github.com/unstale/unstale/models"
)

// alertAttempts is the number of failures after which a batch is more than a hiccup.
const alertAttempts = 5

// Refresh makes a batch's keys right, as refresh.Refresher.Refresh does.
func (a *Activities) Refresh(ctx context.Context, batch models.Batch) (models.Applied, error) {
	defer heartbeat(ctx)()
	applied, err := a.Refresher.Refresh(withWorkflow(ctx), batch)
	if err != nil {
		a.countFailure(ctx, err)
	} else if len(applied.Unfinished) > 0 {
		a.Metrics.Retries.Inc()
	}
	return applied, err
}

// Retry makes a stuck model's keys right, as refresh.Refresher.Retry does.
func (a *Activities) Retry(ctx context.Context, batch models.Batch) (models.Applied, error) {
	defer heartbeat(ctx)()
	applied, err := a.Refresher.Retry(withWorkflow(ctx), batch)
	if err != nil {
		a.countFailure(ctx, err)
	}
	return applied, err
}

// countFailure counts a failed attempt, and logs a batch that keeps failing.
func (a *Activities) countFailure(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	a.Metrics.Retries.Inc()
	info := infoOf(ctx)
	attempts := info.Attempt + 1 // a local attempt came first
	if attempts >= alertAttempts {
		a.Metrics.Alerts.Inc()
	}
	if attempts%alertAttempts == 0 {
		a.Log.Error("a batch keeps failing, and will be retried", "workflow", info.WorkflowExecution.ID, "attempts", attempts, "error", err)
	}
}
