package workflows

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestApplyChangesNeedsOnlyALocalActivity(t *testing.T) {
	f := newFixture(t)
	var refreshed []string
	mockActivity(f, models.RefreshActivity, func(batch models.Batch) (models.Outcome, error) {
		refreshed = keysOf(batch)
		return models.Outcome{Published: 1, Superseded: 1}, nil
	})
	require.NoError(t, run(f, models.ApplyWorkflow, batchOf("t:1", "t:2")))
	require.Equal(t, []string{"local Refresh at 0s"}, f.attempts)
	require.Equal(t, []string{"t:1", "t:2"}, refreshed)
	require.Equal(t, models.Outcome{Published: 1, Superseded: 1}, result[models.Outcome](f))
}

func TestApplyChangesRetriesInARegularActivity(t *testing.T) {
	f := newFixture(t)
	fail := failFirst(3)
	mockActivity(f, models.RefreshActivity, func(batch models.Batch) (models.Outcome, error) {
		return models.Outcome{Published: batch.Len()}, fail()
	})
	require.NoError(t, run(f, models.ApplyWorkflow, batchOf("t:1", "t:2")))
	require.Equal(t, []string{"local Refresh at 0s", "Refresh at 0s", "Refresh at 200ms", "Refresh at 600ms"}, f.attempts)
	require.Equal(t, models.Outcome{Published: 2}, result[models.Outcome](f))
}

func TestApplyChangesFailsWithAnErrorThatCannotBeRetried(t *testing.T) {
	f := newFixture(t)
	mockActivity(f, models.RefreshActivity, func(models.Batch) (models.Outcome, error) {
		return models.Outcome{}, permanent("not allowed")
	})
	require.ErrorContains(t, run(f, models.ApplyWorkflow, batchOf("t:1")), "not allowed")
	require.Equal(t, []string{"local Refresh at 0s", "Refresh at 0s"}, f.attempts)
}

func TestApplyChangesFailsForKeysThatItCouldNotRefresh(t *testing.T) {
	for name, c := range map[string]struct {
		outcome            models.Outcome
		errorType, message string
	}{
		"dead letters": {
			models.Outcome{Published: 1, DeadLetters: 2, Cause: "too large"},
			models.DeadLettersError, "2 of 3 keys were deleted and became dead letters: too large",
		},
		"refused": {
			models.Outcome{Published: 2, Refused: 1},
			models.RefusedError, "1 of 3 keys are in no keyspace of their model, and were left alone",
		},
		"both": {
			models.Outcome{DeadLetters: 1, Refused: 2, Cause: "too large"},
			models.DeadLettersError, "1 of 3 keys were deleted and became dead letters: too large",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			mockActivity(f, models.RefreshActivity, func(models.Batch) (models.Outcome, error) { return c.outcome, nil })
			failure := applicationError(t, run(f, models.ApplyWorkflow, batchOf("t:1", "t:2", "t:3")))
			require.Equal(t, c.errorType, failure.Type())
			require.Equal(t, c.message, failure.Message())
			require.True(t, failure.NonRetryable())
			var details models.Outcome
			require.NoError(t, failure.Details(&details))
			require.Equal(t, c.outcome, details)
			require.Len(t, f.attempts, 1)
		})
	}
}
