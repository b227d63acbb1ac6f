package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// PurgeURLs calls one purge entry's URLs, page by page. The keys stay in the store, so the history
// does not grow while the endpoint is down, and the starter runs it again for any that are left.
func PurgeURLs(ctx workflow.Context, entry models.PurgeEntry) error {
	ctx = workflow.WithRetryPolicy(durably(ctx), temporal.RetryPolicy{InitialInterval: 500 * time.Millisecond, BackoffCoefficient: 2, MaximumInterval: 15 * time.Second})
	morePages := true
	for pages := 0; morePages && !historyIsLong(ctx, pages); pages++ {
		if err := workflow.ExecuteActivity(ctx, models.PurgeURLsActivity, entry).Get(ctx, &morePages); err != nil {
			return err
		}
	}
	return nil
}
