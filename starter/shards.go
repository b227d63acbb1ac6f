package starter

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/store"
)

// shardWatch notices when Redis may have gone back in time. A restart from a snapshot, or a
// failover, undoes writes and deletes that were acknowledged, and Temporal will not redo those.
type shardWatch struct {
	mu     sync.Mutex
	known  []string
	marked time.Time
}

// checkShards owes every model a sweep if a shard is not the process that it was.
func (s *starter) checkShards(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	shards, err := s.Cache.Shards(ctx)
	if err != nil {
		return err
	}
	var marks []string
	for _, shard := range shards {
		marks = append(marks, shard.Marks...)
	}
	w := &s.shards
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known != nil && slices.ContainsFunc(marks, func(mark string) bool { return !slices.Contains(w.known, mark) }) {
		const reason = "Redis restarted or failed over, and may hold older values"
		var sweeps []store.Sweep
		for _, m := range s.Catalog {
			sweeps = append(sweeps, store.SweepOf(m.Name, reason))
		}
		if err := s.Store.RequestSweeps(ctx, sweeps...); err != nil {
			return err
		}
		s.Log.Warn("sweeping every model", "reason", reason)
		s.mirrorDebts()
		s.backdateDebts()
	}
	if !slices.Equal(marks, w.known) {
		if err := s.lease.SaveShards(ctx, marks); err != nil {
			return err
		}
		w.known, w.marked = marks, time.Time{}
	}
	// This is what tells a start without state that Redis is not new. It may be evicted or flushed.
	if time.Since(w.marked) > 10*time.Second && s.Cache.MarkSeen(ctx, s.Catalog.Fingerprints()) == nil {
		w.marked = time.Now()
	}
	return nil
}
