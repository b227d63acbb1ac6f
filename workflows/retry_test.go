package workflows

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/models"
)

func TestApplyChangesLeavesUnfinishedKeysToTheStarter(t *testing.T) {
	f, batch := newFixture(t), batchOf("t:1", "t:2")
	want := models.Applied{Outcome: models.Outcome{DeadLetters: 1}, Unfinished: []models.Unfinished{{Work: batch.Work[0], Cause: "a table is locked"}}}
	mockActivity(f, models.RefreshActivity, func(models.Batch) (models.Applied, error) { return want, nil })
	var failure *temporal.ApplicationError
	require.ErrorAs(t, run(f, models.ApplyWorkflow, batch), &failure)
	require.Equal(t, models.UnfinishedError, failure.Type())
	require.Contains(t, failure.Message(), "a table is locked")
	require.Equal(t, []string{"local Refresh at 0s"}, f.attempts)
	var got models.Applied
	require.NoError(t, failure.Details(&got))
	require.Equal(t, want, got)
}

func TestRetryModelShowsEveryTryAsARegularActivity(t *testing.T) {
	f, fail := newFixture(t), failFirst(2)
	mockActivity(f, models.RetryActivity, func(batch models.Batch) (models.Applied, error) {
		return models.Applied{Outcome: models.Outcome{Published: batch.Len()}}, fail()
	})
	require.NoError(t, run(f, models.RetryWorkflow, models.Retry{Batch: batchOf("t:1", "t:2")}))
	require.Equal(t, []string{"RetryRefresh at 0s", "RetryRefresh at 200ms", "RetryRefresh at 600ms"}, f.attempts)
	require.Equal(t, 2, result[models.Applied](f).Published)
}
