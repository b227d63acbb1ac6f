package jobs

import (
	"context"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// purge deletes all of a model's keys.
type purge struct{}

func (purge) phases(task models.Task, m *catalog.Model) []phase {
	return clearingPhases(task, m, redisPhase)
}

func (purge) handle(ctx context.Context, h *handler) error { return h.write(ctx, h.delete) }
