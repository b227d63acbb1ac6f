package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/models"
)

// pageTime is how long the handling of each page takes.
const pageTime = 2 * time.Minute

// A jobFixture mocks a job of some pages. Page n has the one key "n", and its cursor is n.
type jobFixture struct {
	*fixture
	pages int
	// Each of these is the number of a page, or zero.
	emptyPage, unreadablePage, failingPage int

	records []models.Job
	mu      sync.Mutex // pages are handled in parallel
	handled []models.PageWork
}

func newJobFixture(t *testing.T, pages int) *jobFixture {
	f := &jobFixture{fixture: newFixture(t), pages: pages}
	mockActivity(f.fixture, models.RecordJobActivity, f.record)
	mockActivity(f.fixture, models.NextPageActivity, f.nextPage)
	slowActivity(f.fixture, models.HandlePageActivity, pageTime, f.handlePage)
	return f
}

func (f *jobFixture) record(job models.Job) (struct{}, error) {
	f.records = append(f.records, job)
	return struct{}{}, nil
}

func (f *jobFixture) nextPage(run models.JobRun) (models.Page, error) {
	previous, err := strconv.Atoi(cmp.Or(string(run.Cursor), "0"))
	if err != nil {
		return models.Page{}, permanent(err.Error())
	}
	n := previous + 1
	if n == f.unreadablePage {
		return models.Page{}, permanent("the table is gone")
	}
	page := models.Page{
		Cursor:   json.RawMessage(strconv.Itoa(n)),
		Last:     n == f.pages,
		Progress: models.Progress{Phase: "rows", Percent: float64(100 * previous / f.pages), Transactions: 1},
	}
	if n != f.emptyPage {
		page.Batch = batchOf(strconv.Itoa(n))
	}
	return page, nil
}

func (f *jobFixture) handlePage(work models.PageWork) (models.Progress, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handled = append(f.handled, work)
	if keysOf(work.Batch)[0] == strconv.Itoa(f.failingPage) {
		return models.Progress{}, temporal.NewNonRetryableApplicationError("Redis is full", models.RefusedError, nil, models.Progress{Keys: 10})
	}
	return models.Progress{Keys: 1}, nil
}

func backfill(rateLimit int) models.JobRun {
	return models.JobRun{Job: models.Job{ID: "job", Kind: models.BackfillJob, Task: models.Task{Model: "t", RateLimit: rateLimit}}}
}

func (f *jobFixture) run(in models.JobRun) error {
	f.t.Helper()
	return run(f.fixture, models.JobWorkflows[in.Job.Kind], in)
}

func (f *jobFixture) pauseAt(at time.Duration, paused bool) {
	f.at(at, func() { f.SignalWorkflow(models.PauseSignal, paused) })
}

// pageStarts lists the times at which pages began to be handled.
func (f *jobFixture) pageStarts() (times []string) {
	for _, attempt := range f.attempts {
		if at, ok := strings.CutPrefix(attempt, models.HandlePageActivity+" at "); ok {
			times = append(times, at)
		}
	}
	return times
}

func (f *jobFixture) handledKeys() (keys []string) {
	for _, work := range f.handled {
		keys = append(keys, keysOf(work.Batch)...)
	}
	return keys
}

// recorded lists the states in which the job was saved.
func (f *jobFixture) recorded() (states []string) {
	for _, job := range f.records {
		state := fmt.Sprint(job.Status, " ", job.Progress.Keys)
		if job.Paused {
			state += " paused"
		}
		states = append(states, state)
	}
	return states
}

func (f *jobFixture) lastRecord() models.Job { return f.records[len(f.records)-1] }

func TestJobHandlesEachPageAndRecordsItsResult(t *testing.T) {
	f := newJobFixture(t, 4)
	f.emptyPage = 2
	f.at(3*time.Minute, func() {
		job := query[models.Job](f.fixture, models.ProgressQuery)
		require.Equal(t, models.Running, job.Status)
		require.Equal(t, models.Progress{Phase: "rows", Percent: 50, Keys: 1, Transactions: 3}, job.Progress)
	})
	require.NoError(t, f.run(backfill(100)))

	require.Equal(t, []string{"1", "3", "4"}, f.handledKeys())
	require.Equal(t, []string{"0s", "2m0s", "4m0s"}, f.pageStarts())
	require.Equal(t, models.PageWork{Kind: models.BackfillJob, Phase: "rows", Rate: 100, Batch: batchOf("1")}, f.handled[0])
	require.Equal(t, []string{"running 0", "completed 3"}, f.recorded())
	require.Equal(t, models.Progress{Phase: "rows", Percent: 100, Keys: 3, Transactions: 4}, result[models.Progress](f.fixture))
	require.Equal(t, epoch.Add(3*pageTime), *f.lastRecord().FinishedAt)
}

func TestJobOfEveryKindIsRegistered(t *testing.T) {
	for kind := range models.JobWorkflows {
		f := newJobFixture(t, 1)
		require.NoError(t, f.run(models.JobRun{Job: models.Job{ID: "job", Kind: kind}}), kind)
		require.Equal(t, kind, f.handled[0].Kind)
	}
}

func TestJobSharesAHighRateAmongParallelPages(t *testing.T) {
	f := newJobFixture(t, 7)
	require.NoError(t, f.run(backfill(3*models.MaxPageKeys)))
	require.Equal(t, []string{"0s", "0s", "0s", "2m0s", "2m0s", "2m0s", "4m0s"}, f.pageStarts())
	require.Equal(t, numerals(1, 7), slices.Sorted(slices.Values(f.handledKeys())))
	require.Equal(t, models.MaxPageKeys, f.handled[0].Rate)
	require.Equal(t, []string{"running 0", "completed 7"}, f.recorded())
}

func TestJobStartedByAScheduleTakesItsWorkflowsID(t *testing.T) {
	f := newJobFixture(t, 1)
	f.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: "nightly"})
	require.NoError(t, f.run(models.JobRun{Job: models.Job{Kind: models.ReconcileJob}}))
	require.Equal(t, "nightly", f.records[0].ID)
	require.Equal(t, epoch, f.records[0].CreatedAt)
}

func TestJobStartsNoPageWhilePaused(t *testing.T) {
	f := newJobFixture(t, 3)
	f.pauseAt(time.Minute, true)
	f.pauseAt(time.Hour, false)
	require.NoError(t, f.run(backfill(100)))
	require.Equal(t, []string{"0s", "1h0m0s", "1h2m0s"}, f.pageStarts())
	require.Equal(t, []string{"1", "2", "3"}, f.handledKeys())
	require.Equal(t, []string{"running 0", "running 1 paused", "running 1", "completed 3"}, f.recorded())
}

func TestJobIsRecordedAsCanceled(t *testing.T) {
	for name, c := range map[string]struct {
		paused bool
		states []string
	}{
		"running": {false, []string{"running 0", "canceled 1"}},
		"paused":  {true, []string{"running 0", "running 1 paused", "canceled 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newJobFixture(t, 5)
			f.pauseAt(time.Minute, c.paused)
			f.at(3*time.Minute, f.CancelWorkflow)
			err := f.run(backfill(100))
			require.True(t, temporal.IsCanceledError(err), err)
			require.Equal(t, c.states, f.recorded())
			require.Equal(t, epoch.Add(3*time.Minute), *f.lastRecord().FinishedAt)
		})
	}
}

func TestJobStopsAtAFailedPageAndCountsWhatThatDid(t *testing.T) {
	for _, pages := range []int{2, 5} { // the failed page is the last, or is not
		f := newJobFixture(t, pages)
		f.failingPage = 2
		f.pauseAt(3*time.Minute, true) // a pause does not delay the failure
		require.ErrorContains(t, f.run(backfill(100)), "Redis is full")
		require.Equal(t, []string{"1", "2"}, f.handledKeys())
		require.Equal(t, []string{"running 0", "failed 11"}, f.recorded())
		require.Equal(t, "Redis is full", f.lastRecord().Error)
	}
}

func TestJobFailsIfItCannotFindItsNextPage(t *testing.T) {
	f := newJobFixture(t, 3)
	f.unreadablePage = 1
	require.ErrorContains(t, f.run(backfill(100)), "the table is gone")
	require.Equal(t, []string{"running 0", "failed 0"}, f.recorded())
	require.Equal(t, "the table is gone", f.lastRecord().Error)
}

func TestJobContinuesAsNewWithItsCursorProgressAndPause(t *testing.T) {
	first := newJobFixture(t, 102)
	first.pauseAt(100*pageTime-time.Minute, true) // during the run's last page
	require.Error(t, first.run(backfill(100)))
	require.Equal(t, numerals(1, 100), first.handledKeys())
	next := nextInput[models.JobRun](first.fixture, "Backfill")

	second := newJobFixture(t, 102)
	second.pauseAt(time.Hour, false)
	require.NoError(t, second.run(next))
	require.Equal(t, []string{"101", "102"}, second.handledKeys())
	require.Equal(t, []string{"1h0m0s", "1h2m0s"}, second.pageStarts())
	require.Equal(t, 102, result[models.Progress](second.fixture).Keys)
}
