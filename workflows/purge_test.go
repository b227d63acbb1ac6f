package workflows

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

var purgeEntry = models.PurgeEntry{Model: "t", Index: 1}

func TestPurgeURLsCallsPagesUntilNoneIsLeft(t *testing.T) {
	f := newFixture(t)
	var called []models.PurgeEntry
	mockActivity(f, models.PurgeURLsActivity, func(entry models.PurgeEntry) (more bool, err error) {
		called = append(called, entry)
		return len(called) < 3, nil
	})
	require.NoError(t, run(f, models.PurgeURLsWorkflow, purgeEntry))
	require.Equal(t, []models.PurgeEntry{purgeEntry, purgeEntry, purgeEntry}, called)
}

func TestPurgeURLsBacksOffWhileTheEndpointIsDown(t *testing.T) {
	f := newFixture(t)
	fail := failFirst(7)
	var seconds []float64
	mockActivity(f, models.PurgeURLsActivity, func(models.PurgeEntry) (more bool, err error) {
		seconds = append(seconds, f.elapsed().Seconds())
		return false, fail()
	})
	require.NoError(t, run(f, models.PurgeURLsWorkflow, purgeEntry))
	require.Equal(t, []float64{0, 0.5, 1.5, 3.5, 7.5, 15.5, 30.5, 45.5}, seconds)
}

func TestPurgeURLsEndsWhenItsHistoryIsLong(t *testing.T) {
	f := newFixture(t)
	mockActivity(f, models.PurgeURLsActivity, func(models.PurgeEntry) (more bool, err error) { return len(f.attempts) < 1000, nil })
	require.NoError(t, run(f, models.PurgeURLsWorkflow, purgeEntry))
	require.Len(t, f.attempts, 100)
}

func TestPurgeURLsFailsWithAnErrorThatCannotBeRetried(t *testing.T) {
	f := newFixture(t)
	mockActivity(f, models.PurgeURLsActivity, func(models.PurgeEntry) (more bool, err error) { return true, permanent("no such entry") })
	require.ErrorContains(t, run(f, models.PurgeURLsWorkflow, purgeEntry), "no such entry")
	require.Len(t, f.attempts, 1)
}
