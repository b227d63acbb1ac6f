package launcher

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

type description = workflowservice.DescribeWorkflowExecutionResponse

// fakeTemporal has one workflow, which ends with result after runTime.
type fakeTemporal struct {
	client.Client
	startError error
	runTime    time.Duration
	result     error
	describe   func() (*description, error)

	started, terminated   atomic.Int32
	unaccepted, mostAtOne atomic.Int32 // updates
}

type fakeRun struct {
	client.WorkflowRun
	temporal *fakeTemporal
}

func (r fakeRun) Get(ctx context.Context, _ any) error {
	return errors.Join(wait.Sleep(ctx, r.temporal.runTime), r.temporal.result)
}

type fakeUpdate struct{ client.WorkflowUpdateHandle }

func (fakeUpdate) Get(ctx context.Context, _ any) error { return wait.Sleep(ctx, time.Minute) }

func (f *fakeTemporal) ExecuteWorkflow(context.Context, client.StartWorkflowOptions, any, ...any) (client.WorkflowRun, error) {
	f.started.Add(1)
	return fakeRun{temporal: f}, f.startError
}

func (f *fakeTemporal) DescribeWorkflow(context.Context, string, string) (*client.WorkflowExecutionDescription, error) {
	described, err := f.describe()
	return &client.WorkflowExecutionDescription{RawResponse: described}, err
}

func (f *fakeTemporal) TerminateWorkflow(context.Context, string, string, string, ...any) error {
	f.terminated.Add(1)
	return nil
}

func (f *fakeTemporal) UpdateWorkflow(ctx context.Context, _ client.UpdateWorkflowOptions) (client.WorkflowUpdateHandle, error) {
	f.mostAtOne.Store(max(f.mostAtOne.Load(), f.unaccepted.Add(1)))
	defer f.unaccepted.Add(-1)
	return fakeUpdate{}, wait.Sleep(ctx, time.Second)
}

func (f *fakeTemporal) launcher() *Launcher { return New(f, "d", metrics.New(nil), time.Second) }

var oneKey = models.Batch{Work: []models.Work{{Scope: models.Scope{Model: "m"}, Targets: models.TargetsOf([]string{"m:1"})}}}

func always(d *description, err error) func() (*description, error) {
	return func() (*description, error) { return d, err }
}

func TestAnAttemptGivesUpOnlyOnWhatHoldsItUp(t *testing.T) {
	scheduled := &workflow.PendingWorkflowTaskInfo{State: enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED}
	activity := func(a *workflow.PendingActivityInfo) *description {
		a.State = enums.PENDING_ACTIVITY_STATE_SCHEDULED
		return &description{PendingActivities: []*workflow.PendingActivityInfo{a}}
	}
	var events atomic.Int64
	for name, c := range map[string]struct {
		startError  error
		describe    func() (*description, error)
		cause       string
		temporalOut bool
	}{
		"a long run": {describe: always(&description{}, nil)},
		"busy workers": {describe: func() (*description, error) {
			return &description{PendingWorkflowTask: scheduled, WorkflowExecutionInfo: &workflow.WorkflowExecutionInfo{HistoryLength: events.Add(1)}}, nil
		}},
		"no start":                   {startError: errors.New("refused"), cause: "refused", temporalOut: true},
		"no answer":                  {describe: always(nil, errors.New("reset")), cause: "does not answer", temporalOut: true},
		"lost":                       {describe: always(nil, serviceerror.NewNotFound("")), cause: "has not started", temporalOut: true},
		"no worker":                  {describe: always(&description{PendingWorkflowTask: scheduled}, nil), cause: "no Temporal worker", temporalOut: true},
		"no worker for the activity": {describe: always(activity(&workflow.PendingActivityInfo{Attempt: 1}), nil), cause: "no Temporal worker", temporalOut: true},
		"retries": {
			describe: always(activity(&workflow.PendingActivityInfo{Attempt: 2, LastFailure: &failure.Failure{Message: "locked"}, NextAttemptScheduleTime: timestamppb.Now()}), nil),
			cause:    "locked",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				temporal, start := &fakeTemporal{startError: c.startError, describe: c.describe, runTime: time.Minute}, time.Now()
				_, fault := temporal.launcher().Attempt(t.Context(), oneKey, func(string) {})
				if c.cause == "" {
					require.Nil(t, fault)
					return
				}
				require.Contains(t, fault.Cause, c.cause)
				require.Equal(t, c.temporalOut, fault.TemporalOut)
				require.Less(t, time.Since(start), 2*time.Second)
				require.Equal(t, c.temporalOut, time.Since(start) >= time.Second, "an outage takes fallback_after")
			})
		})
	}
}

func TestAnAttemptReadsTheKeysThatItsWorkflowLeft(t *testing.T) {
	want := models.Applied{Unfinished: []models.Unfinished{{Work: oneKey.Work[0], Cause: "slow"}}}
	temporal := &fakeTemporal{result: sdk.NewNonRetryableApplicationError("", models.UnfinishedError, nil, want), describe: always(&description{}, nil)}
	applied, fault := temporal.launcher().Attempt(t.Context(), oneKey, func(string) {})
	require.Nil(t, fault)
	require.Equal(t, want, applied)
}

func TestARetryIsStartedAgainUntilItsContextEndsAndThenTerminated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temporal := &fakeTemporal{runTime: time.Minute, result: errors.New("terminated in the UI"), describe: always(&description{}, nil)}
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		_, err := temporal.launcher().Retry(ctx, "m", models.Retry{Batch: oneKey}, func(workflow string, _ *models.Fault) {
			require.Equal(t, "stuck-m.d", workflow)
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.EqualValues(t, 3, temporal.started.Load())
		require.EqualValues(t, 1, temporal.terminated.Load())
	})
}

func TestAnAggregateAcceptsOneUpdateAtATimeAndAnswersThemTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		temporal := &fakeTemporal{describe: func() (*description, error) {
			asked.Add(1)
			return &description{}, nil
		}}
		l, start := temporal.launcher(), time.Now()
		var updates sync.WaitGroup
		for range 8 {
			updates.Go(func() {
				require.NoError(t, l.Recompute(t.Context(), "m", models.Recompute{Batch: oneKey}, func(*models.Fault) {}))
			})
		}
		updates.Wait()
		require.EqualValues(t, 1, temporal.mostAtOne.Load())
		require.Equal(t, time.Minute+8*time.Second, time.Since(start))
		require.Less(t, asked.Load(), int32(150), "the watchers do not share Temporal's answers")
	})
}
