package refresh

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// slotsPerModel is how many of a model's chunks run at once.
const slotsPerModel = 4

// A modelRefresher is a model's strategy, and what all the work on its keys shares.
type modelRefresher struct {
	*catalog.Model
	strategy
	// slots bounds the model's loads, so that a slow one leaves connections for the others.
	slots *semaphore.Weighted
	// bulk lets one large batch at a time take slots. Else they would all end together, and Redis
	// would stand idle until the next had been read.
	bulk     *semaphore.Weighted
	progress progressClock
}

func newModelRefresher(m *catalog.Model, s strategy) *modelRefresher {
	return &modelRefresher{Model: m, strategy: s, slots: semaphore.NewWeighted(slotsPerModel), bulk: semaphore.NewWeighted(1)}
}

// inChunks calls do for consecutive parts of n keys, a few at a time, and starts no more once one has
// failed. Each part also takes one of the shared slots, unless that is nil.
func (m *modelRefresher) inChunks(ctx context.Context, n int, shared *semaphore.Weighted, do func(from, to int) error) error {
	group, going := errgroup.WithContext(ctx)
	err := m.startChunks(going, group, n, shared, do)
	return cmp.Or(group.Wait(), err)
}

func (m *modelRefresher) startChunks(ctx context.Context, group *errgroup.Group, n int, shared *semaphore.Weighted, do func(from, to int) error) error {
	if n >= models.BulkKeys {
		if err := m.bulk.Acquire(ctx, 1); err != nil {
			return err
		}
		defer m.bulk.Release(1)
	}
	for next := 0; next < n; {
		release, err := m.acquire(ctx, shared)
		if err != nil {
			return err
		}
		from, to := next, min(next+m.chunkSize(), n)
		next = to
		chunk := func() error {
			defer release()
			if err := do(from, to); err != nil {
				return err
			}
			m.progress.advance()
			return nil
		}
		// The first chunk runs alone, so that a model whose loads still hang takes only one shared slot.
		if shared == nil || from > 0 {
			group.Go(chunk)
		} else if err := chunk(); err != nil {
			return err
		}
	}
	return nil
}

// acquire takes the shared slot first, so that none of the model's is kept while it waits for that.
func (m *modelRefresher) acquire(ctx context.Context, shared *semaphore.Weighted) (release func(), err error) {
	if shared == nil {
		return func() { m.slots.Release(1) }, m.slots.Acquire(ctx, 1)
	}
	if err := shared.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := m.slots.Acquire(ctx, 1); err != nil {
		shared.Release(1)
		return nil, err
	}
	return func() {
		m.slots.Release(1)
		shared.Release(1)
	}, nil
}

// A pacer sizes loads whose cost is not known beforehand, so that each takes a moment: a claim
// must not wait behind many slow queries.
type pacer struct{ keys atomic.Int64 }

const pacedLoad = 200 * time.Millisecond

func (p *pacer) chunkSize() int { return int(max(p.keys.Load(), 1)) }

// time starts timing a load of n keys.
func (p *pacer) time(n int) (stop func()) {
	start := time.Now()
	return func() {
		affordable := int64(n) * int64(pacedLoad) / int64(time.Since(start)+1)
		p.keys.Store(min(affordable, 4*int64(p.chunkSize()), ChunkKeys))
	}
}
