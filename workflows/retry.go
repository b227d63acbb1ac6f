package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// RetryModel fills the keys of a model that is stuck, and that the starter has deleted meanwhile. It
// tries until it succeeds, as a regular activity, so that the UI shows each failure and its cause.
func RetryModel(ctx workflow.Context, in models.Retry) (applied models.Applied, err error) {
	if err := workflow.ExecuteActivity(durably(ctx), models.RetryActivity, in.Batch).Get(ctx, &applied); err != nil {
		return applied, err
	}
	return applied, shortfall(in.Batch, applied)
}
