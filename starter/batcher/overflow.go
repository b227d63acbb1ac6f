package batcher

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/health"
	"github.com/unstale/unstale/starter/pending"
)

const (
	// saveAfter is how long a queue keeps keys in memory alone, and so how long it can hold the checkpoint back.
	saveAfter = 5 * time.Second
	// saveAfterFlush takes its place at shutdown.
	saveAfterFlush = 300 * time.Millisecond
	// Once all queues together have saveBytes of keys waiting in memory, they save them at once. At
	// maxBytes, one that has a full batch there takes no more until that is saved.
	saveBytes = 3 * batchBytes
	maxBytes  = 5 * batchBytes
	// storeTimeout bounds a write, during which the queue delivers nothing.
	storeTimeout = 5 * time.Second
)

// Store keeps keys in rows that outlive the process. After a restart, a feed reads those that are left.
type Store interface {
	SaveOverflow(ctx context.Context, batch models.Batch) (rows []uint64, err error)
	LoadOverflow(ctx context.Context, rows []uint64) ([]models.Batch, error)
	DeleteOverflow(ctx context.Context, rows []uint64) error
}

// Overflow is what all queues share: a bound on their memory, and the store that takes the rest.
type Overflow struct {
	Pending *pending.Tracker
	Store   Store
	Health  *health.Health

	bytes    atomic.Int64              // of the keys that wait in memory
	failedAt atomic.Pointer[time.Time] // of the last save that failed

	mu        sync.Mutex
	delivered []deliveredRows
}

// deliveredRows are no longer needed once the work that their keys were handed on to is safe.
type deliveredRows struct {
	rows []uint64
	seq  pending.Seq
}

func (o *Overflow) markDelivered(rows []uint64) {
	if len(rows) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.delivered = append(o.delivered, deliveredRows{rows, o.Pending.Latest()})
}

// Run deletes the rows that are no longer needed, until ctx ends.
func (o *Overflow) Run(ctx context.Context) {
	wait.Every(ctx, 500*time.Millisecond, func() {
		_ = o.DeleteDelivered(ctx) // Health has the error
		// A queue that still has keys to save would have tried again by now.
		if failedAt := o.failedAt.Load(); failedAt != nil && time.Since(*failedAt) > 2*storeTimeout {
			o.Health.Set(health.SavingBacklog, nil)
		}
	})
}

// DeleteDelivered deletes the rows that are no longer needed.
func (o *Overflow) DeleteDelivered(ctx context.Context) error {
	o.mu.Lock()
	// Read under the lock, so that it counts all that the listed rows were handed on to.
	safe := o.Pending.SafeBefore()
	var rows []uint64
	o.delivered = slices.DeleteFunc(o.delivered, func(d deliveredRows) bool {
		if d.seq < safe {
			rows = append(rows, d.rows...)
		}
		return d.seq < safe
	})
	o.mu.Unlock()
	if len(rows) == 0 {
		return nil
	}
	err := o.Health.Note(ctx, health.UsingState, o.Store.DeleteOverflow(ctx, rows))
	if err != nil {
		o.markDelivered(rows)
	}
	return err
}

func (o *Overflow) save(ctx context.Context, batch models.Batch) ([]uint64, error) {
	saving, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	rows, err := o.Store.SaveOverflow(saving, batch)
	if err != nil {
		o.failedAt.Store(new(time.Now()))
	}
	return rows, o.Health.Note(ctx, health.SavingBacklog, err)
}

// load returns the keys of rows together with those of dirty, which it may change. It fails only when ctx ends.
func (o *Overflow) load(ctx context.Context, rows []uint64, dirty models.Dirty) (models.Batch, error) {
	if len(rows) == 0 {
		return dirty.Batch(models.Origin{}), nil
	}
	var saved []models.Batch
	err := o.Health.RetryForever(ctx, health.UsingState, func() (err error) {
		saved, err = o.Store.LoadOverflow(ctx, rows)
		return err
	})
	if len(saved) == 1 && len(dirty) == 0 { // there is nothing to collapse
		return saved[0], err
	}
	for _, batch := range saved {
		dirty.Absorb(batch.Dirty())
	}
	return dirty.Batch(models.Origin{}), err
}
