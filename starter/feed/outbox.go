package feed

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/starter/health"
	"github.com/unstale/unstale/starter/pending"
	"github.com/unstale/unstale/starter/watermark"
)

// signalInterval is how often the outbox and the waiting signals are looked at.
const signalInterval = 100 * time.Millisecond

// OutboxTable is the table in which applications commit their signals.
type OutboxTable interface {
	// DrainOutbox returns once every row that was committed before the call is queued in the state.
	DrainOutbox(ctx context.Context) error
}

// Outbox is the feed of the outbox table. It passes its changes on to Signals, so list it before that.
type Outbox struct {
	table  OutboxTable
	health *health.Health
	lock   *semaphore.Weighted // a mutex that a sync can give up on
}

// NewOutbox returns the feed.
func NewOutbox(table OutboxTable, health *health.Health) *Outbox {
	return &Outbox{table: table, health: health, lock: semaphore.NewWeighted(1)}
}

// Run implements Feed.
func (o *Outbox) Run(ctx context.Context) {
	wait.Every(ctx, signalInterval, func() { _ = o.drain(ctx) }) // Health has the error
}

// Mark implements Feed.
func (o *Outbox) Mark(ctx context.Context, _ time.Time) (watermark.Mark, error) {
	return watermark.Mark{}, o.drain(ctx)
}

// Commit implements Feed. The rows were safe, and deleted, once they were queued.
func (*Outbox) Commit(context.Context, pending.Seq) error { return nil }

func (o *Outbox) drain(ctx context.Context) error {
	if err := o.lock.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the outbox is being relayed: %w", err)
	}
	defer o.lock.Release(1)
	return o.health.Note(ctx, health.RelayingOutbox, o.table.DrainOutbox(ctx))
}
