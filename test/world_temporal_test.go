package test

import (
	"fmt"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/unstale/unstale/models"
)

// workflows lists the deployment's workflows that fit a query, newest first.
func (w *world) workflows(query string) []*workflow.WorkflowExecutionInfo {
	w.t.Helper()
	query = fmt.Sprintf("TaskQueue = '%s' AND %s", w.Status().Temporal.TaskQueue, query)
	list, err := w.temporal.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query})
	require.NoError(w.t, err)
	return list.GetExecutions()
}

// awaitWorkflows waits until the list, which trails a little, has at least n.
func (w *world) awaitWorkflows(query string, n int) (found []*workflow.WorkflowExecutionInfo) {
	w.t.Helper()
	w.eventually(func() error {
		found = w.workflows(query)
		return equal("the count of "+query, n, min(len(found), n))
	})
	return found
}

// inputs returns those of the deployment's first n ApplyChanges, newest first.
func (w *world) inputs(n int) (batches []models.Batch) {
	w.t.Helper()
	for _, info := range w.awaitWorkflows(applies, n) {
		first, err := w.temporal.Client.GetWorkflowHistory(ctx, info.GetExecution().GetWorkflowId(), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT).Next()
		require.NoError(w.t, err)
		var batch models.Batch
		require.NoError(w.t, converter.GetDefaultDataConverter().FromPayloads(first.GetWorkflowExecutionStartedEventAttributes().GetInput(), &batch))
		batches = append(batches, batch)
	}
	return batches
}

// duplicate runs a batch again, as Temporal's reset button would.
func (w *world) duplicate(batch models.Batch) client.WorkflowRun {
	w.t.Helper()
	run, err := w.temporal.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: w.Status().Temporal.TaskQueue}, models.ApplyWorkflow, batch)
	require.NoError(w.t, err)
	return run
}

func (w *world) statusOf(run *common.WorkflowExecution) enums.WorkflowExecutionStatus {
	w.t.Helper()
	described, err := w.temporal.Client.DescribeWorkflow(ctx, run.GetWorkflowId(), run.GetRunId())
	require.NoError(w.t, err)
	return described.Status
}

// awaitCompleted waits for one run, and not for another with the same work.
func (w *world) awaitCompleted(run *common.WorkflowExecution) {
	w.t.Helper()
	w.eventually(func() error {
		return equal(run.GetWorkflowId(), enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, w.statusOf(run))
	})
}

// describe describes the latest run of a workflow.
func (w *world) describe(id string) *workflowservice.DescribeWorkflowExecutionResponse {
	w.t.Helper()
	described, err := w.temporal.Client.DescribeWorkflow(ctx, id, "")
	require.NoError(w.t, err)
	return described.RawResponse
}

// awaitIdle waits until a workflow runs nothing, so that only a signal or a timer can move it on.
func (w *world) awaitIdle(id string) {
	w.t.Helper()
	w.eventually(func() error {
		described := w.describe(id)
		return equal(id+" is idle", true, len(described.GetPendingActivities()) == 0 && described.GetPendingWorkflowTask() == nil)
	})
}
