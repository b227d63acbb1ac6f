package starter

import (
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// maxParked bounds the keys that one switch keeps of one model. Past it, resuming sweeps the model.
const maxParked = 5_000_000

// park keeps paused keys in the store, so that the checkpoint can move on.
func (s *starter) park(ctx context.Context, scope models.Scope, dirty models.Dirty, t ticket) error {
	same := func(p store.Parked) bool { return p.PausedBy == scope.PausedBy && p.Model == scope.Model }
	full := false
	return s.send(ctx, &lane{
		hold: hold{blocks: checkpoint | freshness, model: scope.Model, what: pausedText(scope.Model, scope.PausedBy)},
		pace: time.Second, parallel: 1,
		deliver: func(ctx context.Context, dirty models.Dirty, _ *hold) error {
			switch over := s.Store.Snapshot().ParkedKeys(same) > maxParked; {
			case over && full:
				return nil
			case over:
				dirty = models.Dirty{{Model: scope.Model, Kind: models.Whole}: {"more of its keys changed during a pause than are kept": nil}}
				fallthrough
			default:
				full = over
			}
			var rows []store.Queued
			for _, batch := range s.Catalog.Batch(dirty, models.Origin{}).Split(dirty.Len()) {
				rows = append(rows, store.Queued{PausedBy: scope.PausedBy, Model: scope.Model, KeyCount: batch.Len(), Batch: batch})
			}
			err := s.persist(ctx, savingState, func() error { return s.Store.Park(ctx, rows) })
			s.mirrorDebts()
			return err
		},
	}, dirty, t)
}

func pausedText(model string, by uint64) string {
	return fmt.Sprintf("changes to %s that switch %d has paused", model, by)
}
