package workflows

import (
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/unstale/unstale/models"
)

const (
	// signalsPerActivity is the most signals that one activity takes.
	signalsPerActivity = 200
	// The pause before each retry of that activity doubles, between these bounds.
	firstInboxPause   = 200 * time.Millisecond
	longestInboxPause = 30 * time.Second
)

// Inbox passes other services' signals to the store. It continues as new only when none is waiting,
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
		for signals.Len() > 0 && len(bodies) < signalsPerActivity {
			var raw converter.RawValue // the SDK would drop a signal that it could not decode
			signals.ReceiveAsync(&raw)
			bodies = append(bodies, raw.Payload().GetData())
		}
		if err := takeSignals(ctx, in.Taken, bodies); err != nil {
			return err
		}
		in.Taken += len(bodies)
		bodies = nil
	}
	return workflow.NewContinueAsNewError(ctx, models.InboxWorkflow, in)
}

// takeSignals tries until it succeeds, and meanwhile shows the first error in the memo. The activity
// is local so that the history gets no second copy of the rows.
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
	for pause := firstInboxPause; err != nil; pause = min(2*pause, longestInboxPause) {
		if err := workflow.Sleep(ctx, pause); err != nil {
			return err
		}
		err = take()
	}
	return workflow.UpsertMemo(ctx, map[string]any{models.RetryingMemo: nil})
}
