package starter

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/binlog"
)

// outageInterval is how often Temporal's workflows are checked for an outage.
const outageInterval = 250 * time.Millisecond

// watchTemporal runs the delete-only fallback from FallbackAfter into an outage until workflows
// finish again. The fallback reads the log on a connection of its own, because the main reader soon
// stops for lack of room; it moves no checkpoint, so the workflows still run afterwards.
func (s *starter) watchTemporal(ctx context.Context) {
	for sleep(ctx, outageInterval) == nil {
		if !s.temporalIsOut(ctx) {
			continue
		}
		began := time.Now()
		s.Log.Warn("Temporal is not running workflows; deleting dirty keys until it does")
		s.fallback.Store(true)
		deleting, stop := context.WithCancel(ctx)
		var done sync.WaitGroup
		o := s.beginOutage()
		done.Go(func() { s.deleteOnly(deleting, o) })
		for sleep(ctx, 20*time.Millisecond) == nil {
			if t := s.launcher.traffic(); t.finished.After(began) && t.unstarted < s.FallbackAfter || t.running == 0 && !s.temporalIsOut(ctx) {
				s.Log.Info("Temporal is running workflows again")
				break
			}
		}
		stop()
		done.Wait()
		s.fallback.Store(false)
		s.workers.Go(func() { s.endOutage(s.work, o) })
	}
}

func (s *starter) temporalIsOut(ctx context.Context) bool {
	t := s.launcher.traffic()
	if t.unstarted >= s.FallbackAfter {
		return true
	}
	// Workflows that have started and do not finish may only be slow, or waiting for Redis.
	if t.stalled < s.FallbackAfter && (t.running > 0 || s.ledger.oldest(needsWorkflow) == none) {
		return false
	}
	probing, cancel := context.WithTimeout(ctx, s.FallbackAfter)
	defer cancel()
	_, err := s.Temporal.CheckHealth(probing, &client.CheckHealthRequest{})
	return err != nil && ctx.Err() == nil
}

// deleteOnly deletes the keys of every change from each model's oldest unfinished one on.
func (s *starter) deleteOnly(ctx context.Context, o *outage) {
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
			s.noteDeleted(o, b.dirty)
			batch := s.Catalog.Batch(b.dirty, b.origin)
			_ = s.persist(ctx, askingRedis, func() error { return s.Discard(ctx, batch) })
			deletes.ledger.release(b.hold)
		})
	}
	flights.Go(func() { deletes.dispatch(ctx) })
	flights.Go(func() { s.deleteQueued(ctx, o, deletes) })
	reader := binlog.Reader{Source: s.Source, Catalog: s.Catalog, Policy: s.policy}
	from, jumped := o.hold.from, false
	for s.Sources.Binlog && ctx.Err() == nil {
		err := reader.Read(ctx, from.Position(), func(tx *binlog.Transaction) error {
			from = tx.End
			if !jumped { // after a reset, positions cannot be compared with the earlier ones
				o.dropFinishedHits(tx)
			}
			_, err := deletes.addLogged(ctx, tx)
			return err
		})
		if errors.Is(err, binlog.ErrLost) || from.Place().Server != s.Source.Server().Identity {
			from, jumped = s.queue.place().end, true
		}
		_ = sleep(ctx, 200*time.Millisecond)
	}
}

// fallbackRate is the fallback's batches a second.
const fallbackRate = 50

// deleteQueued feeds the fallback with the store's queue, which keeps its rows until the
// workflows of every model are done.
func (s *starter) deleteQueued(ctx context.Context, o *outage, deletes *queue) {
	batches := s.relay.batches()
	for after := uint64(0); ctx.Err() == nil; {
		rows, _ := s.Store.QueuedAfter(ctx, after, relayRows) // the relay reports a store that fails
		for _, row := range rows {
			dirty := s.resumed(row.Batch, s.Store.Board().Switches)
			if number, taken := batches[row.ID]; taken {
				o.dropFinishedKeys(dirty, number)
			}
			if _, err := deletes.addCommitted(ctx, dirty, row.Batch.Origin); err != nil {
				return
			}
			after = row.ID
		}
		if len(rows) < relayRows {
			_ = sleep(ctx, signalInterval/2)
		}
	}
}
