package test

import (
	"fmt"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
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
