package starter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/models"
)

// fallbackRate is the fallback's batches a second.
const fallbackRate = 50

// deleteOnly is the fallback for an outage of Temporal. It deletes the keys of every change from each
// model's oldest unfinished one on. It reads the log on a connection of its own, because the main
// reader soon stops for lack of room, and moves no checkpoint, so the workflows still run afterwards.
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
				switch {
				case scope.PausedBy != 0:
					delete(b.dirty, scope)
				case scope.Kind == models.Whole:
					o.unswept.add(scope.Model)
					delete(b.dirty, scope)
				}
			}
			s.noteDeleted(o, b.dirty)
			s.discard(ctx, b.dirty, b.origin)
			deletes.ledger.release(b.hold)
		})
	}
	flights.Go(func() { deletes.dispatch(ctx) })
	flights.Go(func() { s.deleteQueued(ctx, o, deletes) })
	flights.Go(func() { s.deleteUnswept(ctx, &o.unswept) })
	if s.Sources.Binlog {
		s.deleteLogged(ctx, o, deletes)
	}
}

// discard returns once keys are deleted, or the fallback has ended.
func (s *starter) discard(ctx context.Context, dirty models.Dirty, origin models.Origin) {
	batch := s.Catalog.Batch(dirty, origin)
	_ = s.persist(ctx, askingRedis, func() error { return s.Discard(ctx, batch) })
}

// deleteLogged feeds the fallback with the binlog.
func (s *starter) deleteLogged(ctx context.Context, o *outage, deletes *queue) {
	reader := binlog.Reader{MySQL: s.MySQL, Catalog: s.Catalog, Policy: s.policy}
	since, from := maps.Clone(o.since), o.hold.from
	for ctx.Err() == nil {
		err := reader.Read(ctx, from.Position(), func(tx *binlog.Transaction) error {
			from = tx.End
			since.dropFinishedHits(tx)
			_, err := deletes.addLogged(ctx, tx)
			return err
		})
		if errors.Is(err, binlog.ErrLost) || from.Place().Server != s.MySQL.Server().Identity {
			s.Log.Warn("some changes cannot be read for deletion without Temporal", "from", from.Place(), "error", err)
			from = s.skipLostLog(ctx, since)
			for _, m := range s.Catalog {
				if _, complete := since[m.Name]; !complete {
					o.unswept.add(m.Name)
				}
			}
		}
		_ = sleep(ctx, 200*time.Millisecond)
	}
}

// skipLostLog takes the models that are furthest behind out of since, and returns where to read on:
// at the oldest change of the rest or, with none left, at the log's end.
func (s *starter) skipLostLog(ctx context.Context, since unfinished) binlog.Mark {
	since.removeOldest()
	if len(since) > 0 {
		return since.oldest().from
	}
	var end models.Position
	_ = s.persist(ctx, askingMySQL, func() error { // the main reader may be stuck on a former primary
		_, err := s.MySQL.Locate(ctx)
		if err == nil {
			end, err = binlog.Begin(ctx, s.MySQL)
		}
		return err
	})
	return binlog.MarkAt(end)
}

// deleteQueued feeds the fallback with the store's queue: signals, and keys whose pause has ended.
// The rows stay there until the workflows of every model are done.
func (s *starter) deleteQueued(ctx context.Context, o *outage, deletes *queue) {
	batches := s.relay.batches()
	lastRead := map[uint64]uint64{} // a row's id, by the switch that had paused it
	for more := true; more || sleep(ctx, signalInterval/2) == nil; {
		snapshot := s.Store.Snapshot()
		ended := []uint64{0} // the ids of ended pauses, and zero for rows that were never paused
		for _, parked := range snapshot.Parked {
			if _, inForce := snapshot.Switches.Find(parked.PausedBy); !inForce {
				ended = append(ended, parked.PausedBy)
			}
		}
		more = false
		for _, pausedBy := range ended {
			rows, _ := s.Store.QueuedAfter(ctx, pausedBy, lastRead[pausedBy], relayRows) // the relay reports a store that fails
			for _, row := range rows {
				dirty := s.resumed(row.Batch, snapshot.Switches)
				if number, taken := batches[row.ID]; taken {
					o.since.dropFinishedKeys(dirty, number)
				}
				if _, err := deletes.addCommitted(ctx, dirty, row.Batch.Origin); err != nil {
					return
				}
				lastRead[pausedBy] = row.ID
			}
			more = more || len(rows) == relayRows
		}
	}
}
