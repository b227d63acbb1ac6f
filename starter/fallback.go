package starter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/models"
)

const (
	// fallbackRate is the fallback's batches a second.
	fallbackRate = 50
	// sweepWait is how many times FallbackAfter a sweep waits for Temporal before all its model's keys
	// are deleted. Most of them may be right, so a short outage is not worth that.
	sweepWait = 10
)

// watchTemporal runs the delete-only fallback from FallbackAfter into an outage until workflows
// finish again. The fallback reads the log on a connection of its own, because the main reader soon
// stops for lack of room; it moves no checkpoint, so the workflows still run afterwards.
func (s *starter) watchTemporal(ctx context.Context) {
	watch := temporalWatch{starter: s, healthyAt: time.Now()}
	for sleep(ctx, outageInterval) == nil {
		if !watch.isOut(ctx) {
			continue
		}
		s.Log.Warn("Temporal is not running workflows; deleting dirty keys until it does")
		s.fallback.Store(true)
		deleting, stop := context.WithCancel(ctx)
		var done sync.WaitGroup
		o := s.beginOutage()
		done.Go(func() { s.deleteOnly(deleting, o) })
		if watch.awaitReturn(ctx) == nil {
			s.Log.Info("Temporal is running workflows again")
		}
		stop()
		done.Wait()
		s.fallback.Store(false)
		s.workers.Go(func() { s.endOutage(s.work, o) })
	}
}

// dueSweeps lists the sweeps that the config's models need now.
func (s *starter) dueSweeps() []models.Sweep {
	return slices.DeleteFunc(slices.Clone(s.Store.Board().Sweeps), func(sweep models.Sweep) bool { return sweep.Late || sweep.Retired != nil })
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
	flights.Go(func() { s.deleteUnswept(ctx, deletes) })
	if s.Sources.Binlog {
		s.deleteLogged(ctx, o, deletes)
	}
}

// deleteLogged feeds the fallback with the binlog.
func (s *starter) deleteLogged(ctx context.Context, o *outage, deletes *queue) {
	reader := binlog.Reader{Source: s.Source, Catalog: s.Catalog, Policy: s.policy}
	since, from := maps.Clone(o.since), o.hold.from
	for ctx.Err() == nil {
		err := reader.Read(ctx, from.Position(), func(tx *binlog.Transaction) error {
			from = tx.End
			since.dropFinishedHits(tx)
			_, err := deletes.addLogged(ctx, tx)
			return err
		})
		if errors.Is(err, binlog.ErrLost) || from.Place().Server != s.Source.Server().Identity {
			// The changes of the models that were furthest behind cannot be read. The others' may be.
			s.deleteModels(ctx, deletes, since.removeOldest())
			from = s.queue.place().end
			if len(since) > 0 {
				from = since.oldest().from
			}
		}
		_ = sleep(ctx, 200*time.Millisecond)
	}
}

// deleteUnswept feeds the fallback with the models whose sweeps are waiting for Temporal.
func (s *starter) deleteUnswept(ctx context.Context, deletes *queue) {
	deleted := map[string]string{} // by model, the token of the sweep's latest cause
	for sleep(ctx, sweepWait*s.FallbackAfter) == nil {
		for _, sweep := range s.dueSweeps() {
			if deleted[sweep.Model] != sweep.Token {
				deleted[sweep.Model] = sweep.Token
				s.deleteModels(ctx, deletes, []string{sweep.Model})
			}
		}
	}
}

// deleteModels has the fallback delete all the keys of some models.
func (s *starter) deleteModels(ctx context.Context, deletes *queue, names []string) {
	named := func(m *models.Model, _ models.TableName) bool { return slices.Contains(names, m.Name) }
	dirty := models.Dirty{}
	dirty.Add(s.Catalog.Sweeps(named, "Temporal is out", s.policy)...)
	_, _ = deletes.addCommitted(ctx, dirty, models.Origin{}) // it fails only when the fallback ends
}

// deleteQueued feeds the fallback with the store's queue, which keeps its rows until the
// workflows of every model are done.
func (s *starter) deleteQueued(ctx context.Context, o *outage, deletes *queue) {
	batches := s.relay.batches()
	for after := uint64(0); ctx.Err() == nil; {
		rows, _ := s.Store.QueuedAfter(ctx, after, relayRows) // the relay reports a store that fails
		for _, row := range rows {
			dirty := s.resumed(row.Batch, s.Store.Board().Switches)
			if number, taken := batches[row.ID]; taken {
				o.since.dropFinishedKeys(dirty, number)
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
