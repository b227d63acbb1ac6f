package batcher

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/internal/wait"
)

// burst is how many workflows may start at once after a quiet spell.
const burst = 5

// Budget limits how many workflows start in a second. Unlike a rate.Limiter, it gives refunds.
type Budget struct {
	interval time.Duration // between two workflows; zero for no limit
	// queues lets one model's queue wait at a time, so that many of them delay a shared batch by one interval at most.
	queues *semaphore.Weighted

	mu sync.Mutex
	// restored is when all that has been spent will have been earned back.
	restored time.Time
}

// NewBudget returns a budget of so many workflows a second or, given zero, one with no limit.
func NewBudget(perSecond int) *Budget {
	b := &Budget{queues: semaphore.NewWeighted(1)}
	if perSecond > 0 {
		b.interval = time.Second / time.Duration(perSecond)
	}
	return b
}

// Unlimited reports whether every transaction gets a workflow of its own.
func (b *Budget) Unlimited() bool { return b.interval == 0 }

// reserve returns how long the next workflow must wait. It books that workflow, unless the wait is
// longer than limit.
func (b *Budget) reserve(limit time.Duration) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	spent := max(time.Until(b.restored), 0)
	delay := max(spent-(burst-1)*b.interval, 0)
	if delay <= limit {
		b.restored = time.Now().Add(spent + b.interval)
	}
	return delay
}

func (b *Budget) trySpend() bool { return b.reserve(0) == 0 }

// spend books a workflow and waits for its time. A wait that is canceled costs nothing.
func (b *Budget) spend(ctx context.Context) error {
	const forever = 1<<63 - 1
	err := wait.Sleep(ctx, b.reserve(forever))
	if err != nil {
		b.giveBack(b.interval)
	}
	return err
}

// Spend waits until one more workflow may start, besides the one that each batch has paid for.
func (b *Budget) Spend(ctx context.Context) error {
	if err := b.queues.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.queues.Release(1)
	return b.spend(ctx)
}

// Refund is for a batch that needed no workflow, so that the changes of a stuck or paused model do
// not use up the others' budget. A quarter stays spent, which bounds the visibility waits.
func (b *Budget) Refund() { b.giveBack(b.interval * 3 / 4) }

func (b *Budget) giveBack(spent time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restored = b.restored.Add(-spent)
}
