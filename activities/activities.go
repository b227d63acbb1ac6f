// Package activities is the Redis and MySQL work that workflows ask for. Every activity is safe to
// repeat, to reorder and to run late: it learns from its input only which keys to look at.
package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/unstale/unstale/internal/audit"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// Activities is one worker's activities.
type Activities struct{ *audit.Auditor }

// Register registers every activity under its name.
func (a *Activities) Register(r worker.ActivityRegistry) {
	r.RegisterActivityWithOptions(a.Refresh, activity.RegisterOptions{Name: models.RefreshActivity})
	r.RegisterActivityWithOptions(a.Retry, activity.RegisterOptions{Name: models.RetryActivity})
	r.RegisterActivityWithOptions(a.DeleteAgain, activity.RegisterOptions{Name: models.DeleteAgainActivity})
	r.RegisterActivityWithOptions(a.AwaitReplicas, activity.RegisterOptions{Name: models.AwaitReplicasActivity})
	r.RegisterActivityWithOptions(a.OweLateSweeps, activity.RegisterOptions{Name: models.OweLateSweepsActivity})
	r.RegisterActivityWithOptions(a.NextPage, activity.RegisterOptions{Name: models.NextPageActivity})
	r.RegisterActivityWithOptions(a.HandlePage, activity.RegisterOptions{Name: models.HandlePageActivity})
	r.RegisterActivityWithOptions(a.PurgeURLs, activity.RegisterOptions{Name: models.PurgeURLsActivity})
	r.RegisterActivityWithOptions(a.Store.SaveJob, activity.RegisterOptions{Name: models.RecordJobActivity})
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
	go func() {
		for wait.Sleep(beating, time.Second) == nil {
			activity.RecordHeartbeat(ctx)
		}
	}()
	return stop
}
