package refresh

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/internal/mysql"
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

	connections *connections
	tableSlots  *tableSlots // shared with the other models of its main table
	health      modelHealth
}

func newModelRefresher(m *catalog.Model, s strategy, c *connections, table *tableSlots) *modelRefresher {
	return &modelRefresher{
		Model: m, strategy: s, connections: c, tableSlots: table,
		slots: semaphore.NewWeighted(slotsPerModel), bulk: semaphore.NewWeighted(1),
	}
}

// A chunking is one piece of work on a model's keys.
type chunking struct {
	keys int
	// stuck treats the model as troubled, whatever this instance has seen of it.
	stuck    bool
	progress *progressClock
	do       func(ctx context.Context, from, to int) error
}

// inChunks calls do for consecutive parts of the keys, a few at a time, and starts no more once one
// has failed.
func (m *modelRefresher) inChunks(ctx context.Context, c chunking) error {
	group, going := errgroup.WithContext(ctx)
	err := m.startChunks(ctx, going, group, c)
	return cmp.Or(group.Wait(), err)
}

// startChunks starts chunks until going ends. They run under ctx, so one's failure cancels no other.
func (m *modelRefresher) startChunks(ctx, going context.Context, group *errgroup.Group, c chunking) error {
	if c.keys >= models.BulkKeys {
		if err := c.progress.whileWaiting(func() error { return m.bulk.Acquire(going, 1) }); err != nil {
			return err
		}
		defer m.bulk.Release(1)
	}
	for next := 0; next < c.keys; {
		var shared bool
		err := c.progress.whileWaiting(func() (err error) {
			shared, err = m.acquire(going, c.stuck)
			return err
		})
		if err != nil {
			return err
		}
		from, to := next, min(next+m.chunkSize(), c.keys)
		next = to
		chunk := func() error {
			defer m.release(shared)
			if err := c.do(mysql.WithGate(ctx, chunkGate{m, shared}), from, to); err != nil {
				return err
			}
			c.progress.advance()
			return nil
		}
		// The first chunk runs alone, so that a model whose loads still hang takes only one shared slot.
		if !shared || from > 0 {
			group.Go(chunk)
		} else if err := chunk(); err != nil {
			return err
		}
	}
	return nil
}

// acquire takes one of the model's slots and, if it is troubled, one of those that such models share.
// It keeps none of the model's while it waits for that.
func (m *modelRefresher) acquire(ctx context.Context, stuck bool) (shared bool, err error) {
	if !stuck {
		if err := m.slots.Acquire(ctx, 1); err != nil || !m.health.troubled() || !m.Fills() {
			return false, err
		}
		m.slots.Release(1)
	}
	if err := m.connections.troubled.acquire(ctx); err != nil {
		return false, err
	}
	if err := m.slots.Acquire(ctx, 1); err != nil {
		m.connections.troubled.release()
		return false, err
	}
	return true, nil
}

func (m *modelRefresher) release(shared bool) {
	m.slots.Release(1)
	if shared {
		m.connections.troubled.release()
	}
}

// A chunkSizer sizes loads whose cost is not known beforehand, so that each takes a moment: a claim
// must not wait behind many slow queries.
type chunkSizer struct{ keys atomic.Int64 }

const targetLoadTime = 200 * time.Millisecond

func (s *chunkSizer) chunkSize() int { return int(max(s.keys.Load(), 1)) }

// time starts timing a load of n keys.
func (s *chunkSizer) time(n int) (stop func()) {
	start := time.Now()
	return func() {
		affordable := int64(n) * int64(targetLoadTime) / int64(time.Since(start)+1)
		s.keys.Store(min(affordable, 4*int64(s.chunkSize()), ChunkKeys))
	}
}
