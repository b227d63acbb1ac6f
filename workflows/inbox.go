package workflows

import (
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

// inboxStride is how many signals one activity takes.
const inboxStride = 200

// Inbox hands other services' signals to the store. It continues as new only when it holds none,
// and Temporal refuses that step if one has arrived meanwhile.
func Inbox(ctx workflow.Context, in models.Inbox) error {
	signals := workflow.GetSignalChannel(ctx, models.ChangeSignal)
	var bodies [][]byte
	err := workflow.SetQueryHandler(ctx, models.BacklogQuery, func() (models.Inbox, error) {
		return models.Inbox{Taken: in.Taken, Waiting: len(bodies) + signals.Len()}, nil
	})
	if err != nil {
		return err
	}
	for rounds := 0; signals.Len() > 0 || !historyIsLong(ctx, rounds); rounds++ {
		if err := workflow.Await(ctx, func() bool { return signals.Len() > 0 }); err != nil {
			return err
		}
		for signals.Len() > 0 && len(bodies) < inboxStride {
			var raw converter.RawValue // the SDK would drop a signal that it could not decode
			signals.ReceiveAsync(&raw)
			bodies = append(bodies, raw.Payload().GetData())
		}
		if err := takeSignals(ctx, in.Taken, bodies); err != nil {
			return err
		}
		in.Taken, bodies = in.Taken+len(bodies), nil
	}
	return workflow.NewContinueAsNewError(ctx, models.InboxWorkflow, in)
}

// takeSignals tries until it succeeds. The activity is local so that the history gets no second
// copy of the rows.
func takeSignals(ctx workflow.Context, taken int, bodies [][]byte) error {
	once := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout: time.Minute,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	take := func() error {
		return workflow.ExecuteLocalActivity(once, models.TakeSignalsActivity, taken, bodies).Get(ctx, nil)
	}
	err := take()
	if err == nil {
		return nil
	}
	if err := workflow.UpsertMemo(ctx, map[string]any{models.RetryingMemo: err.Error()}); err != nil {
		return err
	}
	for pause := 200 * time.Millisecond; err != nil; pause, err = min(2*pause, 30*time.Second), take() {
		if err := workflow.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return workflow.UpsertMemo(ctx, map[string]any{models.RetryingMemo: nil})
}
