// Package activities has every Temporal activity. Each is thin: it heartbeats, calls the package that
// does the work, and maps that one's errors to Temporal's. Each is safe to repeat, to reorder and to
// run late.
package activities

import (
	"context"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/unstale/unstale/internal/jobs"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/purge"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// Activities is one worker's activities.
type Activities struct {
	Refresher *refresh.Refresher
	Jobs      *jobs.Runner
	Purges    *purge.Caller
	Intake    Intake
	Store     *store.Store
	Metrics   *metrics.Metrics
	Log       *slog.Logger
}

// Register registers every activity under its name.
func (a *Activities) Register(r worker.ActivityRegistry) {
	r.RegisterActivityWithOptions(a.Refresh, activity.RegisterOptions{Name: models.RefreshActivity})
	r.RegisterActivityWithOptions(a.Retry, activity.RegisterOptions{Name: models.RetryActivity})
	r.RegisterActivityWithOptions(a.DeleteAgain, activity.RegisterOptions{Name: models.DeleteAgainActivity})
	r.RegisterActivityWithOptions(a.AwaitReplicas, activity.RegisterOptions{Name: models.AwaitReplicasActivity})
	r.RegisterActivityWithOptions(a.RequestLateSweeps, activity.RegisterOptions{Name: models.RequestLateSweepsActivity})
	r.RegisterActivityWithOptions(a.NextPage, activity.RegisterOptions{Name: models.NextPageActivity})
	r.RegisterActivityWithOptions(a.HandlePage, activity.RegisterOptions{Name: models.HandlePageActivity})
	r.RegisterActivityWithOptions(a.RecordJob, activity.RegisterOptions{Name: models.RecordJobActivity})
	r.RegisterActivityWithOptions(a.PurgeURLs, activity.RegisterOptions{Name: models.PurgeURLsActivity})
	r.RegisterActivityWithOptions(a.TakeSignals, activity.RegisterOptions{Name: models.TakeSignalsActivity})
}

// withWorkflow tells package refresh which workflow the activity belongs to.
func withWorkflow(ctx context.Context) context.Context {
	return refresh.WithWorkflow(ctx, infoOf(ctx).WorkflowExecution.ID)
}

// infoOf is the zero Info outside an activity.
func infoOf(ctx context.Context) activity.Info {
	if !activity.IsActivity(ctx) {
		return activity.Info{}
	}
	return activity.GetInfo(ctx)
}

// heartbeat tells Temporal that the activity is alive until stop is called. The replies carry
// cancellation.
func heartbeat(ctx context.Context) (stop func()) {
	if infoOf(ctx).HeartbeatTimeout == 0 {
		return func() {}
	}
	beating, stop := context.WithCancel(ctx)
	go wait.Every(beating, time.Second, func() { activity.RecordHeartbeat(ctx) })
	return stop
}
