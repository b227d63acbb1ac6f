package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// ApplyChanges makes the keys of one or more transactions right. If some could only be deleted, or
// were refused, it fails once the rest are done, so that the UI shows it.
func ApplyChanges(ctx workflow.Context, batch models.Batch) (models.Outcome, error) {
	outcome, err := refresh(ctx, models.RefreshActivity, batch)
	if err == nil && outcome.DeadLetters > 0 {
		message := fmt.Sprintf("%d of %d keys were deleted and became dead letters: %s", outcome.DeadLetters, batch.Len(), outcome.Cause)
		err = temporal.NewNonRetryableApplicationError(message, models.DeadLettersError, nil, outcome)
	}
	if err == nil && outcome.Refused > 0 {
		message := fmt.Sprintf("%d of %d keys are in no keyspace of their model, and were left alone", outcome.Refused, batch.Len())
		err = temporal.NewNonRetryableApplicationError(message, models.RefusedError, nil, outcome)
	}
	return outcome, err
}

// SecondDelete deletes keys once more, after the replicas have the change and a reader that had
// already read the old row has had time to write it back.
func SecondDelete(ctx workflow.Context, in models.SecondDelete) (models.Outcome, error) {
	if in.Replicas != nil {
		patiently := workflow.WithScheduleToCloseTimeout(durably(ctx), in.ReplicaWait.Std())
		if err := workflow.ExecuteActivity(patiently, models.AwaitReplicasActivity, *in.Replicas).Get(ctx, nil); err != nil {
			// It can serve the old rows for as long as it is behind; one sweep will follow it.
			if err := workflow.ExecuteActivity(durably(ctx), models.OweLateSweepsActivity, in.Models).Get(ctx, nil); err != nil {
				return models.Outcome{}, err
			}
		}
	}
	if err := workflow.Sleep(ctx, in.Delay.Std()); err != nil {
		return models.Outcome{}, err
	}
	return refresh(ctx, models.DeleteAgainActivity, in.Batch)
}
