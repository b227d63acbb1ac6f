package app

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/wait"
)

// markerInterval is how often the marker row is looked for.
const markerInterval = time.Minute

// markerWatch creates the marker table, and says so if it goes. It must not bring it back: a restore
// that is about to do that would fail.
type markerWatch struct{ *Service }

// Run implements starter.Task.
func (s markerWatch) Run(ctx context.Context) {
	if !s.Config.Sources.Binlog {
		return
	}
	if err := s.MySQL.CreateMarker(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot create the marker table", "error", err)
	}
	reported := false
	wait.Every(ctx, markerInterval, func() {
		missing, _ := s.MySQL.MarkerMissing(ctx) // whatever is down has been reported already
		if missing && !reported {
			s.log.Warn("the marker row is missing, so each batch logs a statement in its place; unless a restore is under way, restart unstale")
		}
		reported = missing
	})
}

func (s *Service) saveCounts(ctx context.Context) {
	save := func() {
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = s.metrics.Flush(saving, s.store.AddCounts) // they are kept for the next time
	}
	wait.Every(ctx, 10*time.Second, save)
	save()
}
