package dispatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/batcher"
)

// Unlinker is Redis.
type Unlinker interface {
	// Unlink deletes keys, and returns how many were there.
	Unlink(ctx context.Context, keys []string) (int, error)
}

// EarlyDeleter stands between the binlog and the Batcher. It unlinks the keys of models that only
// delete the moment their change is read. Their workflow deletes them again, so it may skip any.
type EarlyDeleter struct {
	*batcher.Batcher
	cache    Unlinker
	shards   Shards
	metrics  *metrics.Metrics
	eligible map[string]bool // by model

	mu      sync.Mutex
	byModel map[string][]string
	count   int
	added   wait.Cond
}

// maxEarly bounds the keys that wait to be unlinked.
const maxEarly = 20_000

// NewEarlyDeleter returns an EarlyDeleter in front of a Batcher.
func NewEarlyDeleter(next *batcher.Batcher, all catalog.Catalog, cache Unlinker, shards Shards, metrics *metrics.Metrics) *EarlyDeleter {
	e := &EarlyDeleter{Batcher: next, cache: cache, shards: shards, metrics: metrics, eligible: map[string]bool{}, byModel: map[string][]string{}}
	for _, m := range all {
		if m.OnlyDeletes() && m.RateLimit == 0 && m.MinInterval == 0 {
			e.eligible[m.Name] = true
		}
	}
	return e
}

// AddTransaction passes a transaction on, and queues its keys to be unlinked.
func (e *EarlyDeleter) AddTransaction(ctx context.Context, tx *batcher.Transaction) error {
	if err := e.Batcher.AddTransaction(ctx, tx); err != nil {
		return err
	}
	if len(e.eligible) == 0 || tx.Behind() { // in a backlog, their workflow is as near as this would be
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range tx.Keys {
		scope := &tx.Keys[i].Scope
		if e.eligible[scope.Model] && scope.Kind == models.Keys && scope.PausedBy == 0 && scope.LimitedBy == 0 && e.count < maxEarly {
			e.byModel[scope.Model] = append(e.byModel[scope.Model], tx.Keys[i].Key)
			e.count++
			e.added.Broadcast()
		}
	}
	return nil
}

// Run unlinks keys until ctx ends.
func (e *EarlyDeleter) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if e.unlink(ctx, e.take(ctx)) != nil {
			_ = wait.Sleep(ctx, 100*time.Millisecond) // the loop tests ctx
		}
	}
}

// take waits for keys, and returns none if ctx ends first.
func (e *EarlyDeleter) take(ctx context.Context) map[string][]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.added.Until(ctx, &e.mu, func() bool { return e.count > 0 }) != nil {
		return nil
	}
	taken := e.byModel
	e.byModel = map[string][]string{}
	e.count = 0
	return taken
}

func (e *EarlyDeleter) unlink(ctx context.Context, byModel map[string][]string) error {
	for model, keys := range byModel {
		if len(e.shards.DownShards()) > 0 {
			keys = slices.DeleteFunc(keys, func(key string) bool { return e.shards.DownShardOf(ctx, key) != "" })
		}
		hits, err := e.cache.Unlink(ctx, keys)
		if err != nil {
			return err
		}
		if hits > 0 {
			e.metrics.Count(model, models.Counts{Hits: int64(hits)})
		}
	}
	return nil
}
