package jobs

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// tidyInterval is how often open dead letters are retried.
	tidyInterval = 10 * time.Minute
	// scheduleInterval is the pause between the first tries to update the schedules.
	scheduleInterval = 10 * time.Second
)

// Housekeeper keeps Temporal's schedules as the config says, retries open dead letters, notices jobs
// that were terminated, and deletes what has been closed for long enough. Only one instance runs it.
type Housekeeper struct {
	Jobs    *Jobs
	Catalog catalog.Catalog
	// Former names the models that may have had a schedule under an earlier config.
	Former []string
	Log    *slog.Logger
}

// Run does all that until ctx ends.
func (h *Housekeeper) Run(ctx context.Context) {
	for range wait.Backoff(ctx, scheduleInterval, scheduleInterval) {
		if h.schedule(ctx, h.Former) {
			break
		}
	}
	wait.Every(ctx, tidyInterval, func() {
		h.schedule(ctx, nil) // Temporal may have lost its data
		if err := h.tidy(ctx); err != nil && ctx.Err() == nil {
			h.Log.Warn("tidying failed", "error", err)
		}
	})
}

func (h *Housekeeper) schedule(ctx context.Context, former []string) (ok bool) {
	err := h.Jobs.schedule(ctx, h.Catalog, former)
	if err != nil && ctx.Err() == nil {
		h.Log.Warn("cannot update the schedules in Temporal", "error", err)
	}
	return err == nil
}

func (h *Housekeeper) tidy(ctx context.Context) error {
	running, listErr := h.Jobs.List(ctx, store.JobFilter{Status: models.Running}, 1000) // this records those that have ended
	pruneErr := h.Jobs.Store.Prune(ctx, time.Now())
	return errors.Join(listErr, pruneErr, h.Jobs.retryDeadLetters(ctx, h.Catalog, running))
}
