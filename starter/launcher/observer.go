package launcher

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// firstLook is how long a workflow runs before Temporal is asked about it. Most have ended by then.
const firstLook = 250 * time.Millisecond

// Observer asks Temporal what holds up one workflow. Those who watch it share the answers.
type Observer struct {
	launcher *Launcher
	id       string
	// failures is how many tries of an activity must have failed to make a fault.
	failures int32

	mu      sync.Mutex
	askedAt time.Time
	last    observation
	// unclaimed is the task that was last seen waiting for a worker, and unclaimedSince when it was first seen.
	unclaimed      step
	unclaimedSince time.Time
}

// An observation has no fault if the workflow is getting on, or if it is too early to tell.
type observation struct {
	fault    *models.Fault
	tooEarly bool
}

// A step identifies the task that a workflow is at. The zero step is that of one that does not exist.
type step struct {
	run     string
	events  int64
	attempt int32
}

// Observer returns an observer of the workflow with that id.
func (l *Launcher) Observer(id string) *Observer { return &Observer{launcher: l, id: id, failures: 1} }

// Watch calls report with the workflow's fault, or with nil if it has none, at intervals that grow
// to longest. It ends with ctx. Once stop has returned, report is not called again.
func (o *Observer) Watch(ctx context.Context, longest time.Duration, report func(*models.Fault)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for try := range wait.Backoff(ctx, firstLook, longest) {
			if try == 1 {
				continue
			}
			if seen := o.observe(ctx); !seen.tooEarly && ctx.Err() == nil {
				report(seen.fault)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// answerLife is how long one answer of Temporal's serves other watchers.
const answerLife = 450 * time.Millisecond

func (o *Observer) observe(ctx context.Context) observation {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.askedAt) < answerLife {
		return o.last
	}
	seen := o.ask(ctx)
	if ctx.Err() == nil {
		o.last = seen
		o.askedAt = time.Now()
	}
	return seen
}

func (o *Observer) ask(ctx context.Context) observation {
	ctx, cancel := context.WithTimeout(ctx, o.launcher.fallbackAfter)
	defer cancel()
	var err error
	for range wait.Backoff(ctx, 50*time.Millisecond, time.Second) {
		described, describeErr := o.launcher.temporal.DescribeWorkflow(ctx, o.id, "")
		switch err = describeErr; {
		case err == nil:
			return o.judge(described.RawResponse)
		case temporal.IsNotFound(err):
			return o.awaitClaim(step{}, "Temporal has not started its workflow")
		}
	}
	return o.outage(fmt.Sprintf("Temporal does not answer: %v", err))
}

func (o *Observer) judge(described *workflowservice.DescribeWorkflowExecutionResponse) observation {
	const noWorker = "no Temporal worker takes its workflow; start one"
	info := described.GetWorkflowExecutionInfo()
	current := step{run: info.GetExecution().GetRunId(), events: info.GetHistoryLength()}
	if described.GetPendingWorkflowTask().GetState() == enums.PENDING_WORKFLOW_TASK_STATE_SCHEDULED {
		return o.awaitClaim(current, noWorker)
	}
	var seen observation
	for _, activity := range described.GetPendingActivities() {
		if activity.GetAttempt() > o.failures {
			seen.fault = &models.Fault{Cause: activity.GetLastFailure().GetMessage(), Workflow: o.id}
		}
		if awaitsWorker(activity) {
			current.attempt = activity.GetAttempt()
			if unclaimed := o.awaitClaim(current, noWorker); seen.fault == nil || !unclaimed.tooEarly {
				return unclaimed
			}
			return seen
		}
	}
	o.unclaimedSince = time.Time{}
	return seen
}

// awaitsWorker reports whether an activity could start now: it is not running, nor between two tries.
func awaitsWorker(activity *workflow.PendingActivityInfo) bool {
	return activity.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED && activity.GetNextAttemptScheduleTime() == nil
}

// awaitClaim makes an outage of a task that has been waiting for too long. Only this process's
// clock times it.
func (o *Observer) awaitClaim(current step, cause string) observation {
	if current != o.unclaimed || o.unclaimedSince.IsZero() {
		o.unclaimed = current
		o.unclaimedSince = time.Now()
	}
	if time.Since(o.unclaimedSince) < o.launcher.fallbackAfter {
		return observation{tooEarly: true}
	}
	return o.outage(cause)
}

func (o *Observer) outage(cause string) observation {
	return observation{fault: &models.Fault{Cause: cause, Workflow: o.id, TemporalOut: true}}
}
