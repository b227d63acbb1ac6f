package starter

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/launcher"
)

// purgeInterval is how often each purge entry's workflow may start.
const purgeInterval = 500 * time.Millisecond

// purger saves the keys whose URLs must be called, and runs each purge entry's one workflow while it has any.
type purger struct {
	catalog  catalog.Catalog
	store    *store.Store
	launcher *launcher.Launcher
	metrics  *metrics.Metrics
	log      *slog.Logger
}

// Add implements dispatch.Purges.
func (p *purger) Add(ctx context.Context, entry models.PurgeEntry, keys []string) error {
	dropped, err := p.store.AddPurges(ctx, entry, keys)
	if dropped == 0 {
		return err
	}
	p.metrics.Purges.WithLabelValues(entry.Model, "dropped").Add(float64(dropped))
	reject := models.Reject{Kind: "purge", Subject: fmt.Sprintf("%s for %d keys", entry, dropped), Cause: "too many keys are waiting for this endpoint; empty its whole cache once it is back"}
	p.log.Error("purges were dropped", "which", reject.Subject, "cause", reject.Cause)
	return p.store.AddRejects(ctx, []models.Reject{reject})
}

// Run implements Task.
func (p *purger) Run(ctx context.Context) {
	var entries sync.WaitGroup
	defer entries.Wait()
	for _, m := range p.catalog {
		for _, entry := range m.Purgers {
			entries.Go(func() { p.runEntry(ctx, entry.PurgeEntry) })
		}
	}
}

func (p *purger) runEntry(ctx context.Context, entry models.PurgeEntry) {
	wait.Every(ctx, purgeInterval, func() {
		waiting, err := p.store.PendingPurges(ctx, entry, 1)
		if err == nil && len(waiting) > 0 {
			err = p.launcher.PurgeURLs(ctx, entry)
		}
		if err != nil && ctx.Err() == nil {
			p.log.Warn("purges did not finish, and will run again", "entry", entry.String(), "error", err)
			_ = wait.Sleep(ctx, 4*purgeInterval) // Every tests ctx
		}
	})
}
