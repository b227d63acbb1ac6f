package starter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
)

// The relay moves keys from the store's queue into batches, and deletes them there once a crash
// can no longer lose them.
type relay struct {
	turn    *semaphore.Weighted // a mutex that a sync can give up on
	fumbled bool                // rows may have been marked as taken, and not added

	// taken is changed under both turn and mu, and read under either: turn can be held for long.
	mu    sync.Mutex
	taken []relayed
}

type relayed struct {
	id, batch uint64
}

// batches gives, by a row's id, the number of the batch that it went into.
func (r *relay) batches() map[uint64]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	batches := make(map[uint64]uint64, len(r.taken))
	for _, row := range r.taken {
		batches[row.id] = row.batch
	}
	return batches
}

func (r *relay) setTaken(taken []relayed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken = taken
}

// relayRows is how many rows are read at once; each may hold a full batch.
const relayRows = 8

func (s *starter) relayQueued(ctx context.Context) {
	for {
		changed := s.Store.Changed()
		if s.note(ctx, savingState, s.drainQueued(ctx)) == nil {
			_ = s.note(ctx, savingState, s.finishRelayed(ctx))
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(s.relayInterval()):
		}
	}
}

// relayInterval is short where another instance may add rows, which this one is not told of.
func (s *starter) relayInterval() time.Duration {
	if s.Store.Shared {
		return 100 * time.Millisecond
	}
	return time.Second
}

// drainQueued returns once every row that was ready at the call is in a batch.
func (s *starter) drainQueued(ctx context.Context) error {
	if err := s.relay.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("queued keys are waiting for room: %w", err)
	}
	defer s.relay.turn.Release(1)
	if s.relay.fumbled {
		if err := s.lease.ReturnQueued(ctx); err != nil {
			return err
		}
	}
	for s.relay.fumbled = true; ; {
		switches := s.Store.Snapshot().Switches
		var pausing []uint64
		for _, sw := range switches {
			pausing = append(pausing, sw.ID)
		}
		rows, err := s.lease.TakeQueued(ctx, pausing, relayRows)
		if err != nil {
			return err
		}
		for _, row := range rows {
			number, err := s.queue.addCommitted(ctx, s.resumed(row.Batch, switches), row.Batch.Origin)
			if err != nil {
				return err
			}
			s.relay.setTaken(append(s.relay.taken, relayed{row.ID, number}))
		}
		if len(rows) < relayRows {
			s.relay.fumbled = false
			return nil
		}
	}
}

// resumed returns a queued batch's keys. Those of a switch that has ended are paused again only by
// one that covers their whole model, because their tables and tenants are no longer known.
func (s *starter) resumed(batch models.Batch, switches models.Switches) models.Dirty {
	for i := range batch.Work {
		work := &batch.Work[i]
		if _, inForce := switches.Find(work.PausedBy); !inForce {
			override, _ := switches.Policy(work.Model, models.TableName{}, nil)
			work.PausedBy = override.PausedBy
		}
	}
	return batch.Dirty()
}

func (s *starter) finishRelayed(ctx context.Context) error {
	if err := s.relay.turn.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("queued keys are waiting for room: %w", err)
	}
	defer s.relay.turn.Release(1)
	unfinished := s.ledger.oldest(blocksCheckpoint).number
	for {
		var ids []uint64
		for _, r := range s.relay.taken {
			if r.batch < unfinished && len(ids) < 1000 {
				ids = append(ids, r.id)
			}
		}
		if len(ids) == 0 {
			return nil
		}
		if err := s.Store.FinishQueued(ctx, ids); err != nil {
			return err
		}
		s.relay.setTaken(s.relay.taken[len(ids):]) // they are in the order of their batches
		s.mirrorDebts()
	}
}
