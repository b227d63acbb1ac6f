package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// ApplyChanges makes the keys of one or more transactions right. With a Limit it tries once, and
// leaves the keys of a model that fails or is slow to the starter, so that the others need not wait.
func ApplyChanges(ctx workflow.Context, batch models.Batch) (models.Applied, error) {
	applied, err := refresh(ctx, models.RefreshActivity, batch)
	if err != nil {
		return applied, err
	}
	return applied, shortfall(batch, applied)
}

// shortfall fails a workflow that has done what it can, but not made every key right, so that the UI shows it.
func shortfall(batch models.Batch, applied models.Applied) error {
	var errorType, message string
	switch {
	case len(applied.Unfinished) > 0:
		first := applied.Unfinished[0]
		errorType = models.UnfinishedError
		message = fmt.Sprintf("%d keys of %s are left to a workflow of its own: %s", len(first.Targets), first.Model, first.Cause)
	case applied.DeadLetters > 0:
		errorType = models.DeadLettersError
		message = fmt.Sprintf("%d of %d keys were deleted and became dead letters: %s", applied.DeadLetters, batch.Len(), applied.Cause)
	case applied.Refused > 0:
		errorType = models.RefusedError
		message = fmt.Sprintf("%d of %d keys are in no keyspace of their model, and were left alone", applied.Refused, batch.Len())
	default:
		return nil
	}
	return temporal.NewNonRetryableApplicationError(message, errorType, nil, applied)
}
