package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// SecondDelete deletes keys once more, after the replicas have the change and a reader that had
// already read the old row has had time to write it back.
func SecondDelete(ctx workflow.Context, in models.SecondDelete) (models.Applied, error) {
	if in.Replicas != nil {
		patiently := workflow.WithScheduleToCloseTimeout(durably(ctx), in.ReplicaWait.Std())
		if err := workflow.ExecuteActivity(patiently, models.AwaitReplicasActivity, *in.Replicas).Get(ctx, nil); err != nil {
			// It can serve the old rows for as long as it is behind; one sweep will follow it.
			if err := workflow.ExecuteActivity(durably(ctx), models.RequestLateSweepsActivity, in.Models).Get(ctx, nil); err != nil {
				return models.Applied{}, err
			}
		}
	}
	if err := workflow.Sleep(ctx, in.Delay.Std()); err != nil {
		return models.Applied{}, err
	}
	return refresh(ctx, models.DeleteAgainActivity, in.Batch)
}
