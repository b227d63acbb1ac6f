package starter

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/models"
)

// outageTime is how long Temporal may take no workflow before keys are deleted without it.
const outageTime = time.Second

// watchTemporal runs the delete-only fallback from a second into an outage until workflows finish
// again. The fallback reads the log on a connection of its own, because the main reader soon stops
// for lack of room; it moves no checkpoint, so the workflows still run afterwards.
func (s *starter) watchTemporal(ctx context.Context) {
	for sleep(ctx, outageTime/4) == nil {
		if !s.temporalIsOut(ctx) {
			continue
		}
		began := time.Now()
		s.Log.Warn("Temporal is not running workflows; deleting dirty keys until it does")
		s.fallback.Store(true)
		deleting, stop := context.WithCancel(ctx)
		var done sync.WaitGroup
		deleted := s.newRefill()
		done.Go(func() { s.deleteOnly(deleting, deleted) })
		for sleep(ctx, 20*time.Millisecond) == nil {
			if t := s.launcher.traffic(); t.finished.After(began) && t.unstarted < outageTime || t.running == 0 && !s.temporalIsOut(ctx) && s.nothingWaits() {
				s.Log.Info("Temporal is running workflows again")
				break
			}
		}
		stop()
		done.Wait()
		s.fallback.Store(false)
		s.workers.Go(func() { s.refill(s.work, deleted) })
	}
}

// needsWorkflow selects the holds of changes that no workflow has finished yet.
func needsWorkflow(h *hold) bool { return h.blocks == checkpoint|freshness }

func (s *starter) nothingWaits() bool { return s.ledger.oldest(needsWorkflow) == none }

// A refill is keys that the fallback deleted, perhaps just after their workflow had filled them.
// That can befall only those of the first batches, so the rest need not be kept.
type refill struct {
	hold  *hold
	mu    sync.Mutex
	dirty models.Dirty
	size  int
}

func (s *starter) newRefill() *refill {
	t := s.ledger.oldest(needsWorkflow).older(ticket{s.ledger.latest(), s.queue.place().end})
	return &refill{hold: s.ledger.hold(hold{ticket: t, blocks: freshness, what: "Temporal to run workflows"}), dirty: models.Dirty{}}
}

func (s *starter) noteDeleted(r *refill, dirty models.Dirty) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for scope, keys := range dirty {
		if m := s.byName[scope.Model]; m != nil && m.FillsAbsent() && scope.Reach == models.Keys && r.size < flightBytes {
			r.size += r.dirty.Merge(models.Dirty{scope: keys})
		}
	}
}

func (s *starter) refill(ctx context.Context, r *refill) {
	defer s.ledger.release(r.hold)
	if r.size == 0 {
		return
	}
	if number, err := s.queue.addCommitted(ctx, r.dirty, models.Origin{}); err == nil {
		s.ledger.await(ctx, number, needsWorkflow)
	}
}

func (s *starter) temporalIsOut(ctx context.Context) bool {
	t := s.launcher.traffic()
	if t.unstarted >= outageTime {
		return true
	}
	// Workflows that have started and do not finish may only be slow, or waiting for Redis.
	if t.stalled < outageTime && (t.running > 0 || s.nothingWaits()) {
		return false
	}
	probing, cancel := context.WithTimeout(ctx, outageTime)
	defer cancel()
	_, err := s.Temporal.CheckHealth(probing, &client.CheckHealthRequest{})
	return err != nil && ctx.Err() == nil
}

// deleteOnly deletes the keys of every change from the oldest unfinished one on.
func (s *starter) deleteOnly(ctx context.Context, deleted *refill) {
	from := deleted.hold.from
	deletes := newQueue(&ledger{}, fallbackRate, nil)
	var flights sync.WaitGroup
	defer flights.Wait()
	deletes.launch = func(b *batch) {
		flights.Go(func() {
			defer deletes.landed(b)
			if s.ready(ctx, b) != nil {
				return
			}
			for scope := range b.dirty {
				if scope.PausedBy != 0 {
					delete(b.dirty, scope)
				}
			}
			s.noteDeleted(deleted, b.dirty)
			batch := s.Catalog.Batch(b.dirty, b.origin)
			_ = s.persist(ctx, askingRedis, func() error { return s.Discard(ctx, batch) })
			deletes.ledger.release(b.hold)
		})
	}
	flights.Go(func() { deletes.dispatch(ctx) })
	flights.Go(func() { s.deleteQueued(ctx, deletes) })
	reader := binlog.Reader{Source: s.Source, Catalog: s.Catalog, Policy: s.policy}
	for s.Sources.Binlog && ctx.Err() == nil {
		err := reader.Read(ctx, from.Position(), func(tx *binlog.Transaction) error {
			from = tx.End
			_, err := deletes.addLogged(ctx, tx)
			return err
		})
		if errors.Is(err, binlog.ErrLost) || from.Place().Server != s.Source.Server().Identity {
			from = s.queue.place().end
		}
		_ = sleep(ctx, 200*time.Millisecond)
	}
}

// fallbackRate is the fallback's batches a second.
const fallbackRate = 50

// deleteQueued feeds the fallback with the store's queue, which keeps its rows until their
// workflows are done.
func (s *starter) deleteQueued(ctx context.Context, deletes *queue) {
	for after := uint64(0); ctx.Err() == nil; {
		rows, _ := s.Store.QueuedAfter(ctx, after, relayRows) // the relay reports a store that fails
		for _, row := range rows {
			if _, err := deletes.addCommitted(ctx, s.resumed(row.Batch, s.Store.Board().Switches), row.Batch.Origin); err != nil {
				return
			}
			after = row.ID
		}
		if len(rows) < relayRows {
			_ = sleep(ctx, signalInterval/2)
		}
	}
}
