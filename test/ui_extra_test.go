//go:build extras

package test

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestExtraARedisFailureIsReadableInTheTemporalUI(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	w.Sync()
	w.server.Kill()
	w.exec("INSERT INTO t VALUES (1024, 1)")
	execution := w.awaitWorkflows("WorkflowType = 'RetryModel'", 1)[0].GetExecution()
	w.eventually(func() error { // the page shows the activity as it is when the page loads
		described, err := w.temporal.Client.DescribeWorkflow(ctx, execution.GetWorkflowId(), "")
		if err != nil {
			return err
		}
		pending := described.RawResponse.GetPendingActivities()
		return equal("a failed attempt", true, len(pending) > 0 && pending[0].GetLastFailure() != nil)
	})

	link := w.Status().Temporal.Link(execution.GetWorkflowId())
	b := browse(t, link)
	b.await("body", "t:1024", w.name+".t")
	b.do(chromedp.Navigate(link + "/" + execution.GetRunId() + "/pending-activities"))
	b.await("body", "claim keys in Redis", "connection refused")
	b.screenshot("temporal")
}
