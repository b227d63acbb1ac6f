package starter

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/health"
)

// redisTimeout bounds the starter's own calls to Redis.
const redisTimeout = 3 * time.Second

// redisWatch notices when Redis may have gone back in time. A restart from a snapshot, or a
// failover, undoes writes and deletes that were acknowledged, and Temporal will not redo those.
type redisWatch struct {
	*cache.Cache
	catalog  catalog.Catalog
	store    *store.Store
	lease    *store.Lease
	recorded *recordedWork
	health   *health.Health
	log      *slog.Logger
	probes   singleflight.Group

	mu     sync.Mutex
	known  []string // the marks of the shards that the cache is right on, or has a sweep pending for
	seenAt time.Time
}

// Verify implements watermark.Cache.
func (w *redisWatch) Verify(ctx context.Context) error {
	return w.health.Note(ctx, health.AskingRedis, w.checkShards(ctx))
}

// Probe implements dispatch.Shards. Only a Cluster has shards that can be down by themselves.
func (w *redisWatch) Probe(ctx context.Context) {
	if w.IsCluster() {
		_, _, _ = w.probes.Do("", func() (any, error) { return w.Shards(ctx) }) // DownShards has the answer
	}
}

// Announce implements watermark.Cache.
func (w *redisWatch) Announce(ctx context.Context, freshAt map[string]time.Time) {
	for model := range w.store.Snapshot().Doubts {
		freshAt[model] = time.Time{}
	}
	// These fail when Redis is full, and applications then see freshness grow old, as they should.
	_ = errors.Join(w.WriteFreshness(ctx, freshAt), w.Broadcast(ctx, nil))
}

// checkShards has every model swept if a shard is not the process that it was.
func (w *redisWatch) checkShards(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, redisTimeout)
	defer cancel()
	ask := w.AwaitShards
	if w.IsCluster() { // the sooner a shard counts as down, the sooner the others go on without it
		ask = w.Shards
	}
	shards, err := ask(ctx)
	if err != nil {
		return err
	}
	var marks []string
	for _, shard := range shards {
		marks = append(marks, shard.Marks...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known != nil && slices.ContainsFunc(marks, func(mark string) bool { return !slices.Contains(w.known, mark) }) {
		if err := w.sweepAll(ctx); err != nil {
			return err
		}
	}
	if !slices.Equal(marks, w.known) {
		if err := w.lease.SaveShards(ctx, marks); err != nil {
			return err
		}
		w.known = marks
		w.seenAt = time.Time{}
	}
	// This is what tells a start without state that Redis is not new. It may be evicted or flushed.
	if time.Since(w.seenAt) > 10*time.Second && w.MarkSeen(ctx, w.catalog.Fingerprints()) == nil {
		w.seenAt = time.Now()
	}
	return nil
}

func (w *redisWatch) sweepAll(ctx context.Context) error {
	const reason = "Redis restarted or failed over, and may hold older values"
	var sweeps []store.Sweep
	for _, m := range w.catalog {
		sweeps = append(sweeps, store.SweepOf(m.Name, reason))
	}
	if err := w.store.RequestSweeps(ctx, sweeps...); err != nil {
		return err
	}
	w.log.Warn("sweeping every model", "reason", reason)
	w.recorded.refresh()
	w.recorded.backdate()
	return nil
}

// peerRenewer keeps telling other deployments on this Redis which keyspaces this one has.
type peerRenewer struct{ peers *ownership.Peers }

// Run implements Task.
func (p peerRenewer) Run(ctx context.Context) {
	wait.Every(ctx, ownership.RenewInterval, func() {
		renewing, cancel := context.WithTimeout(ctx, redisTimeout)
		defer cancel()
		_ = p.peers.Renew(renewing) // redisWatch reports a Redis that fails
	})
}
