package app

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/jobs"
)

// tidyInterval is how often open dead letters are retried.
const tidyInterval = 10 * time.Minute

// every calls do after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do()
		}
	}
}

// markerInterval is how often the marker row is looked for.
const markerInterval = time.Minute

// keepMarker creates the marker table, and says so if it goes. It must not bring it back: a restore
// that is about to do that would fail.
func (s *Service) keepMarker(ctx context.Context) {
	if !s.Config.Sources.Binlog {
		return
	}
	if err := s.MySQL.CreateMarker(ctx); err != nil && ctx.Err() == nil {
		s.log.Warn("cannot create the marker table", "error", err)
	}
	reported := false
	every(ctx, markerInterval, func() {
		missing, _ := s.MySQL.MarkerMissing(ctx) // whatever is down has been reported already
		if missing && !reported {
			s.log.Warn("the marker row is missing, so each batch logs a statement in its place; unless a restore is under way, restart unstale")
		}
		reported = missing
	})
}

func (s *Service) keepHouse(ctx context.Context, manager *jobs.Jobs, former []string) {
	scheduling, scheduled := context.WithCancel(ctx)
	schedule := func() {
		if err := manager.Schedule(ctx, s.Catalog, former); err == nil {
			scheduled()
		} else if ctx.Err() == nil {
			s.log.Warn("cannot update the schedules in Temporal", "error", err)
		}
	}
	schedule()
	every(scheduling, 10*time.Second, schedule)
	scheduled()
	former = nil
	every(ctx, tidyInterval, func() {
		schedule() // Temporal may have lost its data
		if err := manager.Tidy(ctx, s.Catalog); err != nil && ctx.Err() == nil {
			s.log.Warn("tidying failed", "error", err)
		}
	})
}

func (s *Service) saveCounts(ctx context.Context) {
	save := func() {
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = s.metrics.Flush(saving, s.store.AddCounts) // they are kept for the next time
	}
	every(ctx, 10*time.Second, save)
	save()
}
