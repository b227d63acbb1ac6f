package workflows

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/unstale/unstale/models"
)

const (
	// refreshTime is how long each of an aggregate's refreshes takes.
	refreshTime = 2 * time.Minute
	interval    = 40 * time.Minute
)

type aggregateFixture struct {
	*fixture
	refreshed [][]string // the keys of each refresh
	updates   int
}

func newAggregateFixture(t *testing.T) *aggregateFixture {
	f := &aggregateFixture{fixture: newFixture(t)}
	slowActivity(f.fixture, models.RefreshActivity, refreshTime, func(batch models.Batch) (models.Outcome, error) {
		f.refreshed = append(f.refreshed, keysOf(batch))
		return models.Outcome{}, nil
	})
	return f
}

// An answer is what the sender of an update gets. It is zero until then.
type answer struct {
	at  time.Duration
	err error
}

// send sends keys at a time after the start.
func (f *aggregateFixture) send(at, interval time.Duration, keys ...string) *answer {
	a := &answer{}
	note := func(err error) { *a = answer{f.elapsed(), err} }
	f.updates++
	id := fmt.Sprint(f.updates)
	f.at(at, func() {
		f.UpdateWorkflow(models.DirtyUpdate, id, &testsuite.TestUpdateCallback{
			OnAccept:   func() {},
			OnReject:   note,
			OnComplete: func(_ any, err error) { note(err) },
		}, models.Recompute{Batch: batchOf(keys...), Interval: models.Duration(interval)})
	})
	return a
}

func (f *aggregateFixture) run(lastRun time.Time) error {
	f.t.Helper()
	return run(f.fixture, models.AggregateWorkflow, models.Aggregate{Model: "t", LastRun: lastRun})
}

func TestAggregateCollapsesTheKeysOfAnInterval(t *testing.T) {
	f := newAggregateFixture(t)
	first := f.send(time.Minute, interval, "t:1")
	second := f.send(10*time.Minute, interval, "t:1", "t:2")
	third := f.send(20*time.Minute, interval, "t:2", "t:3")
	require.NoError(t, f.run(time.Time{}))

	require.Equal(t, []string{"Refresh at 1m0s", "Refresh at 41m0s"}, f.attempts)
	require.Equal(t, [][]string{{"t:1"}, {"t:1", "t:2", "t:3"}}, f.refreshed)
	require.Equal(t, answer{at: time.Minute + refreshTime}, *first)
	require.Equal(t, answer{at: time.Minute + interval + refreshTime}, *second)
	require.Equal(t, *second, *third)
}

// The running refresh may have read the row before the change that sent the key.
func TestAggregateAnswersAKeySentDuringARefreshOnlyAfterTheNext(t *testing.T) {
	f := newAggregateFixture(t)
	f.send(time.Minute, time.Millisecond, "t:1")
	during := f.send(2*time.Minute, time.Millisecond, "t:1")
	require.NoError(t, f.run(time.Time{}))
	require.Equal(t, []string{"Refresh at 1m0s", "Refresh at 3m0s"}, f.attempts)
	require.Equal(t, answer{at: 3*time.Minute + refreshTime}, *during)
}

func TestAggregateCountsItsIntervalFromTheLastRunOfAnEarlierWorkflow(t *testing.T) {
	f := newAggregateFixture(t)
	f.send(time.Minute, interval, "t:1")
	require.NoError(t, f.run(epoch.Add(-20*time.Minute)))
	require.Equal(t, []string{"Refresh at 20m0s"}, f.attempts)
}

func TestAggregateTakesUpANewIntervalWhileItWaits(t *testing.T) {
	for changed, want := range map[time.Duration]string{
		time.Minute:      "Refresh at 10m0s",
		30 * time.Minute: "Refresh at 30m0s",
		5 * time.Hour:    "Refresh at 5h0m0s",
	} {
		f := newAggregateFixture(t)
		f.send(time.Minute, interval, "t:1")
		f.send(10*time.Minute, changed, "t:2")
		require.NoError(t, f.run(epoch))
		require.Equal(t, []string{want}, f.attempts)
	}
}

func TestAggregateEndsWhenIdle(t *testing.T) {
	f := newAggregateFixture(t)
	f.send(59*time.Minute, interval, "t:1")
	require.NoError(t, f.run(time.Time{}))
	require.Equal(t, 59*time.Minute+refreshTime+time.Hour, f.elapsed())
}

func TestAggregateSaysWhatIsPending(t *testing.T) {
	f := newAggregateFixture(t)
	waiting := numerals(1, 30)
	f.send(time.Minute, interval, "t:1", "t:2")
	f.send(90*time.Second, interval, waiting...)
	pending := func() models.Pending { return query[models.Pending](f.fixture, models.PendingQuery) }
	f.at(2*time.Minute, func() {
		require.Equal(t, models.Pending{Keys: 30, Sample: waiting[:20], Running: 2, LastRun: epoch.Add(time.Minute)}, pending())
	})
	f.at(90*time.Minute, func() { require.Equal(t, models.Pending{LastRun: epoch.Add(time.Minute + interval)}, pending()) })
	require.NoError(t, f.run(time.Time{}))
}

func TestAggregateSplitsKeysThatDoNotFitOnePayload(t *testing.T) {
	f := newAggregateFixture(t)
	random := rand.NewChaCha8([32]byte{})
	var keys []string
	for range 2000 {
		noise := make([]byte, 250)
		_, _ = random.Read(noise)
		keys = append(keys, fmt.Sprintf("%x", noise))
	}
	models.SortKeys(keys)
	first := f.send(time.Minute, interval, keys[:1000]...)
	f.send(2*time.Minute, interval, keys[1000:]...)
	require.NoError(t, f.run(epoch))
	require.Len(t, f.refreshed, 2)
	require.Equal(t, keys, append(f.refreshed[0], f.refreshed[1]...))
	require.Equal(t, answer{at: interval + 2*refreshTime}, *first)
}

func TestAggregateFinishesWhatItTookAndRefusesTheRestBeforeContinuingAsNew(t *testing.T) {
	f := newAggregateFixture(t)
	const hundredthRound = 100 * (interval + 10*time.Minute)
	for round := 1; round <= 100; round++ {
		f.send(time.Duration(round)*(interval+10*time.Minute), interval, "t:1")
	}
	taken := f.send(hundredthRound+refreshTime/2, interval, "t:taken")
	refused := f.send(hundredthRound+2*refreshTime, interval, "t:refused")
	require.Error(t, f.run(time.Time{}))

	next := nextInput[models.Aggregate](f.fixture, models.AggregateWorkflow)
	require.Equal(t, models.Aggregate{Model: "t", LastRun: epoch.Add(hundredthRound + interval)}, next)
	require.Equal(t, [][]string{{"t:taken"}}, f.refreshed[100:])
	require.Equal(t, answer{at: hundredthRound + interval + refreshTime}, *taken)
	require.Equal(t, models.ClosingError, applicationError(t, refused.err).Type())
}

func TestAggregateContinuesAsNewWhenTemporalSuggestsIt(t *testing.T) {
	f := newAggregateFixture(t)
	f.SetContinueAsNewSuggested(true)
	sent := f.send(time.Minute, interval, "t:1")
	require.Error(t, f.run(time.Time{}))
	require.Equal(t, epoch.Add(time.Minute), nextInput[models.Aggregate](f.fixture, models.AggregateWorkflow).LastRun)
	require.Equal(t, answer{at: time.Minute + refreshTime}, *sent)
}

func TestAggregateConfirmsNoKeyWhoseRefreshFailed(t *testing.T) {
	f := &aggregateFixture{fixture: newFixture(t)}
	mockActivity(f.fixture, models.RefreshActivity, func(models.Batch) (models.Outcome, error) {
		return models.Outcome{}, permanent("not allowed")
	})
	sent := f.send(time.Minute, interval, "t:1")
	require.ErrorContains(t, f.run(time.Time{}), "not allowed")
	require.Zero(t, *sent)
}
