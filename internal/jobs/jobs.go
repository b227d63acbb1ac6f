// Package jobs is the long-running work on many keys, with a file for each kind of job. Jobs starts
// their workflows and tells where they stand, and Runner does their steps.
package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
)

// Jobs is a deployment's jobs.
type Jobs struct {
	Temporal client.Client
	Store    *store.Store
	MySQL    *mysql.Primary
	// RateLimit is that of a job which names none.
	RateLimit int
}

// Conflict says that a request does not suit the state that a job is in.
type Conflict string

func (c Conflict) Error() string { return string(c) }

// Idempotency makes a repeated request return the first one's job. Without a Key, it does nothing.
type Idempotency struct {
	Key     string
	Request []byte
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// Start starts a job. plan gives its task, and is not called for a repeated request.
func (j *Jobs) Start(ctx context.Context, kind models.JobKind, once Idempotency, plan func() (models.Task, error)) (models.Job, error) {
	name := strings.ToLower(rand.Text()[:10])
	var request string
	if once.Key != "" {
		name = digest([]byte(once.Key))
		request = digest(once.Request)
	}
	id := j.Store.Deployment.WorkflowID(string(kind) + "-" + name)
	switch earlier, err := j.Store.Job(ctx, id); {
	case err == nil && earlier.Request != "" && earlier.Request != request:
		return earlier, Conflict("this Idempotency-Key started job " + id + " with another request; use a new key")
	case err == nil:
		return j.update(ctx, earlier), nil
	case !errors.Is(err, store.ErrNotFound):
		return earlier, err
	}
	task, err := plan()
	if err != nil {
		return models.Job{}, err
	}
	job := j.newJob(id, kind, task)
	job.Request = request
	if _, err := j.execute(ctx, job, enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE); err != nil {
		return job, err
	}
	return job, j.Store.AddJob(ctx, job)
}

func (j *Jobs) newJob(id string, kind models.JobKind, task models.Task) models.Job {
	if task.RateLimit == 0 {
		task.RateLimit = j.RateLimit
	}
	return models.Job{ID: id, Kind: kind, Status: models.Running, Task: task, CreatedAt: time.Now().UTC().Truncate(time.Millisecond)}
}

func summary(job models.Job) string {
	return strings.TrimSpace(strings.Join([]string{job.Task.Model, job.Task.Reason}, " "))
}

// execute starts a job's workflow, or finds the one that has its id.
func (j *Jobs) execute(ctx context.Context, job models.Job, reuse enums.WorkflowIdReusePolicy) (client.WorkflowRun, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	run, err := j.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: job.ID, TaskQueue: j.Store.Deployment.TaskQueue(), WorkflowIDReusePolicy: reuse,
		WorkflowTaskTimeout: temporal.TaskTimeout, StaticSummary: summary(job),
	}, models.JobWorkflows[job.Kind], models.JobRun{Job: job})
	if err != nil {
		return nil, fmt.Errorf("start the job in Temporal: %w", err)
	}
	return run, nil
}

// Get returns where a job stands.
func (j *Jobs) Get(ctx context.Context, id string) (models.Job, error) {
	job, err := j.Store.Job(ctx, id)
	if err != nil {
		return job, err
	}
	return j.update(ctx, job), nil
}

// List returns jobs, newest first.
func (j *Jobs) List(ctx context.Context, f store.JobFilter, limit int) ([]models.Job, error) {
	jobs, err := j.Store.Jobs(ctx, f, limit)
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for i := range jobs {
		jobs[i] = j.update(ctx, jobs[i])
	}
	return jobs, err
}

const askTimeout = 3 * time.Second

// update asks Temporal about a job that was last seen running. A workflow that is terminated gets
// no chance to record that itself.
func (j *Jobs) update(ctx context.Context, job models.Job) models.Job {
	if job.Status != models.Running {
		return job
	}
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	described, err := j.Temporal.DescribeWorkflow(asking, job.ID, "")
	switch status := cmp.Or(described, &client.WorkflowExecutionDescription{}).Status; {
	case temporal.IsNotFound(err):
		return j.conclude(ctx, job, models.Failed, "Temporal no longer has its workflow")
	case err != nil:
		job.Error = "Temporal does not answer, so this is the last that was recorded: " + err.Error()
	case status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED, status == enums.WORKFLOW_EXECUTION_STATUS_CANCELED:
		return j.conclude(ctx, job, models.Canceled, "its workflow was "+strings.ToLower(status.String())+" in Temporal")
	case status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING && status != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
		return j.conclude(ctx, job, models.Failed, "its workflow ended as "+status.String())
	default:
		var live models.Job
		if answer, err := j.Temporal.QueryWorkflow(asking, job.ID, "", models.ProgressQuery); err == nil && answer.Get(&live) == nil {
			job.Progress = live.Progress
			job.Paused = live.Paused
		}
		for _, activity := range described.RawResponse.GetPendingActivities() {
			if failure := activity.GetLastFailure(); failure != nil {
				job.Error = failure.GetMessage()
			}
		}
	}
	return job
}

// conclude records a job's end, unless its workflow has done so since it was read.
func (j *Jobs) conclude(ctx context.Context, job models.Job, status models.JobStatus, cause string) models.Job {
	latest, err := j.Store.Job(ctx, job.ID)
	if err != nil {
		return job
	}
	if latest.Status == models.Running {
		latest.Status = status
		latest.Error = cause
		latest.Paused = false
		latest.FinishedAt = new(time.Now().UTC())
		_ = j.Store.SaveJob(ctx, latest) // if this fails, the next reader finds it out again
	}
	return latest
}

// Pause pauses or resumes a job. The page that is being handled finishes first.
func (j *Jobs) Pause(ctx context.Context, id string, paused bool) (models.Job, error) {
	job, err := j.steer(ctx, id, func() error { return j.Temporal.SignalWorkflow(ctx, id, "", models.PauseSignal, paused) })
	if err == nil && job.Status == models.Running { // the signal is durable, even if no worker has seen it yet
		job.Paused = paused
	}
	return job, err
}

// Cancel ends a job.
func (j *Jobs) Cancel(ctx context.Context, id string) (models.Job, error) {
	return j.steer(ctx, id, func() error { return j.Temporal.CancelWorkflow(ctx, id, "") })
}

func (j *Jobs) steer(ctx context.Context, id string, send func() error) (models.Job, error) {
	job, err := j.Get(ctx, id)
	if err != nil {
		return job, err
	}
	if job.Status != models.Running {
		return job, Conflict(fmt.Sprintf("job %s has ended as %s", id, job.Status))
	}
	if err := send(); err != nil && !temporal.IsNotFound(err) {
		return job, fmt.Errorf("reach job %s in Temporal: %w", id, err)
	}
	return j.Get(ctx, id)
}

// Pending asks a model's Aggregate what it has taken and not finished.
func (j *Jobs) Pending(ctx context.Context, model string) (pending models.Pending, err error) {
	answer, err := j.Temporal.QueryWorkflow(ctx, j.Store.Deployment.AggregateID(model), "", models.PendingQuery)
	if temporal.IsNotFound(err) {
		return pending, nil
	} else if err != nil {
		return pending, fmt.Errorf("ask Temporal what is pending: %w", err)
	}
	err = answer.Get(&pending)
	return pending, err
}
