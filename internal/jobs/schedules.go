package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// schedule makes Temporal's schedules match the models' reconcile fields. former names the models
// that may have had one before.
func (j *Jobs) schedule(ctx context.Context, catalog catalog.Catalog, former []string) error {
	schedules := j.Temporal.ScheduleClient()
	id := func(model string) string { return j.Store.Deployment.WorkflowID("reconciliation-" + model) }
	for _, name := range former {
		if m := catalog.Named(name); m == nil || m.Reconcile.IsZero() {
			if err := schedules.GetHandle(ctx, id(name)).Delete(ctx); err != nil && !temporal.IsNotFound(err) {
				return fmt.Errorf("delete the schedule of %s: %w", name, err)
			}
		}
	}
	for _, m := range catalog {
		if m.Reconcile.IsZero() {
			continue
		}
		spec := client.ScheduleSpec{CronExpressions: []string{m.Reconcile.Cron}}
		if m.Reconcile.Every > 0 {
			spec = client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: m.Reconcile.Every.Std()}}}
		}
		// A key that has expired is no fault, and a schedule should not load whole tables unasked.
		job := j.newJob("", models.ReconcileJob, models.Task{Model: m.Name, Reason: "scheduled", SkipMissing: true})
		action := &client.ScheduleWorkflowAction{
			ID: id(m.Name), Workflow: models.JobWorkflows[job.Kind], Args: []any{models.JobRun{Job: job}},
			TaskQueue: j.Store.Deployment.TaskQueue(), WorkflowTaskTimeout: temporal.TaskTimeout, StaticSummary: summary(job),
		}
		_, err := schedules.Create(ctx, client.ScheduleOptions{
			ID: id(m.Name), Spec: spec, Action: action, Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: 10 * time.Minute,
		})
		if errors.Is(err, sdk.ErrScheduleAlreadyRunning) {
			err = schedules.GetHandle(ctx, id(m.Name)).Update(ctx, client.ScheduleUpdateOptions{
				DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
					in.Description.Schedule.Spec = &spec
					in.Description.Schedule.Action = action
					return &client.ScheduleUpdate{Schedule: &in.Description.Schedule}, nil
				},
			})
		}
		if err != nil {
			return fmt.Errorf("schedule the reconciliation of %s: %w", m.Name, err)
		}
	}
	return nil
}
