// Package activities is the Redis and MySQL work that workflows ask for. Every activity is safe to
// repeat, to reorder and to run late: it learns from its input only which keys to look at.
package activities

import (
	"context"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Deps are what activities work on.
type Deps struct {
	Catalog catalog.Catalog
	MySQL   *mysql.Primary
	Cache   *cache.Cache
	Owners  *ownership.Classifier
	Store   *store.Store
	Metrics *metrics.Metrics
	Log     *slog.Logger
	// Settle returns once the changes committed so far have reached a model's keys.
	Settle func(ctx context.Context, model string) error
}

// Activities is one worker's activities.
type Activities struct {
	Deps
	keepers map[string]*keeper
	scans   *rate.Limiter // of keys that pattern scans look at
	recent  recentKeys
}

// A keeper keeps one model's keys.
type keeper struct {
	*catalog.Model
	strategy
	// turns bounds the model's loads, so that a slow one leaves connections for the others.
	turns *semaphore.Weighted
	// bulk has large batches take their turns one batch after another. Else they would all end
	// together, and Redis would stand idle until the next had been read.
	bulk *semaphore.Weighted
}

// A strategy is what a model does with its keys.
type strategy interface {
	// refresh makes the targets right, or fails for all of them.
	refresh(ctx context.Context, targets models.Targets, o options) (tally, error)
	// examine compares keys with MySQL. With full, it also loads those that are not cached.
	examine(ctx context.Context, keys []string, full bool) ([]finding, error)
	// stride is how many keys one call should get.
	stride() int
}

type options struct {
	ttl        time.Duration
	onlyCached bool
	// sparing has a refresh fail with errNoRoom before it makes Redis evict keys.
	sparing bool
	again   bool // see models.Batch
}

const (
	// rowStride is how many keys go to one query by key, and to one round trip to Redis.
	rowStride     = 1000
	turnsPerModel = 4
)

// New returns the activities for a catalog.
func New(deps Deps) *Activities {
	a := &Activities{Deps: deps, keepers: map[string]*keeper{}, scans: rate.NewLimiter(scanRate, scanStep)}
	strategies := map[catalog.Strategy]func(*Deps, *catalog.Model) strategy{
		catalog.Invalidate: newInvalidate, catalog.Generation: newGeneration,
		catalog.Upsert: newUpsert, catalog.Rebuild: newRebuild,
		catalog.Set: newSet, catalog.SortedSet: newSortedSet,
	}
	for _, m := range deps.Catalog {
		a.keepers[m.Name] = &keeper{m, strategies[m.Strategy](&a.Deps, m), semaphore.NewWeighted(turnsPerModel), semaphore.NewWeighted(1)}
	}
	return a
}

// Register registers every activity under its name.
func (a *Activities) Register(r worker.ActivityRegistry) {
	r.RegisterActivityWithOptions(a.Refresh, activity.RegisterOptions{Name: models.RefreshActivity})
	r.RegisterActivityWithOptions(a.DeleteAgain, activity.RegisterOptions{Name: models.DeleteAgainActivity})
	r.RegisterActivityWithOptions(a.AwaitReplicas, activity.RegisterOptions{Name: models.AwaitReplicasActivity})
	r.RegisterActivityWithOptions(a.OweLateSweeps, activity.RegisterOptions{Name: models.OweLateSweepsActivity})
	r.RegisterActivityWithOptions(a.NextPage, activity.RegisterOptions{Name: models.NextPageActivity})
	r.RegisterActivityWithOptions(a.HandlePage, activity.RegisterOptions{Name: models.HandlePageActivity})
	r.RegisterActivityWithOptions(a.PurgeURLs, activity.RegisterOptions{Name: models.PurgeURLsActivity})
	r.RegisterActivityWithOptions(a.Store.SaveJob, activity.RegisterOptions{Name: models.RecordJobActivity})
}

// current returns a model's keeper, unless the reader of the log runs another version of it.
func (a *Activities) current(model string) *keeper {
	k := a.keepers[model]
	if running := a.Store.Snapshot().Fingerprints; k == nil || len(running) > 0 && running[model] != k.Fingerprint() {
		return nil
	}
	return k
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
		for sleep(beating, time.Second) == nil {
			activity.RecordHeartbeat(ctx)
		}
	}()
	return stop
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
