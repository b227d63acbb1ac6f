package starter

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/binlog"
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
		done.Go(func() { s.deleteOnly(deleting) })
		for sleep(ctx, 20*time.Millisecond) == nil {
			if t := s.launcher.traffic(); t.finished.After(began) && t.unstarted < outageTime || t.running == 0 && !s.temporalIsOut(ctx) && s.nothingWaits() {
				s.Log.Info("Temporal is running workflows again")
				break
			}
		}
		stop()
		done.Wait()
		s.fallback.Store(false)
	}
}

func (s *starter) nothingWaits() bool {
	return s.ledger.oldest(func(h *hold) bool { return h.blocks == checkpoint|freshness }) == none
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
func (s *starter) deleteOnly(ctx context.Context) {
	from := s.queue.place().end
	if t := s.ledger.oldest(func(h *hold) bool { return h.blocks == checkpoint|freshness }); t != none {
		from = t.from
	}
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
