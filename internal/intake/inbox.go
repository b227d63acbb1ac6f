package intake

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
)

// TakeSignals is the activity that makes an inbox's signals durable. taken is how many came before.
func (in *Intake) TakeSignals(ctx context.Context, taken int, bodies [][]byte) error {
	inbox := activity.GetInfo(ctx).WorkflowExecution
	_, err := in.AcceptEach(ctx, "inbox", bodies, func(i int) string {
		return fmt.Sprintf("signal %d to %s, in run %s", taken+i+1, inbox.ID, inbox.RunID)
	})
	return err
}

// Inboxes are the workflows that take changes as Temporal signals.
type Inboxes struct {
	Temporal   client.Client
	Deployment models.Deployment
	Count      int
}

// IDs lists the workflows' ids.
func (b Inboxes) IDs() []string {
	ids := make([]string, b.Count)
	for i := range ids {
		ids[i] = b.Deployment.InboxID(i)
	}
	return ids
}

// Open starts the inboxes that are not running.
func (b Inboxes) Open(ctx context.Context) error {
	for _, id := range b.IDs() {
		if running, err := b.Temporal.DescribeWorkflow(ctx, id, ""); err == nil && running.WorkflowCloseTime == nil {
			continue
		}
		options := client.StartWorkflowOptions{ID: id, TaskQueue: b.Deployment.TaskQueue(), WorkflowTaskTimeout: temporal.TaskTimeout}
		if _, err := b.Temporal.ExecuteWorkflow(ctx, options, models.InboxWorkflow, models.Inbox{}); err != nil {
			return fmt.Errorf("start %s: %w", id, err)
		}
	}
	return nil
}

// Flush returns once every signal that Temporal had before the call is durable in the store.
func (b Inboxes) Flush(ctx context.Context) error {
	ids := b.IDs()
	return each(ctx, len(ids), func(ctx context.Context, i int) error {
		first, err := b.backlog(ctx, ids[i])
		for now := first; err == nil && now.Waiting > 0 && now.Taken < first.Taken+first.Waiting; {
			time.Sleep(20 * time.Millisecond)
			now, err = b.backlog(ctx, ids[i])
		}
		if err != nil && !temporal.IsNotFound(err) {
			return fmt.Errorf("the signals in %s: %w", ids[i], err)
		}
		return nil
	})
}

// backlog asks only an inbox that is busy: a query needs a worker, and Temporal Cloud bills it.
func (b Inboxes) backlog(ctx context.Context, id string) (inbox models.Inbox, err error) {
	found, err := b.Temporal.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return inbox, err
	}
	described := found.RawResponse
	info := described.GetWorkflowExecutionInfo()
	_, retrying := info.GetMemo().GetFields()[models.RetryingMemo]
	if info.GetCloseTime() != nil && info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return inbox, nil
	}
	if info.GetCloseTime() == nil && described.GetPendingWorkflowTask() == nil && !retrying {
		return inbox, nil
	}
	answer, err := b.Temporal.QueryWorkflow(ctx, id, "", models.BacklogQuery)
	if err == nil {
		err = answer.Get(&inbox)
	}
	return inbox, err
}
