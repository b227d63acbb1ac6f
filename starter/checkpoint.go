package starter

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// checkpoints are the places that the checkpoint has yet to reach, and the last that it did.
type checkpoints struct {
	places      []place
	saved       models.Position
	savedNumber uint64
	savedAt     time.Time
}

// publish saves the checkpoint and the report, which renews the lease. It fails only when another
// instance has taken over.
func (s *starter) publish(ctx context.Context) error {
	var last models.Report
	for sleep(ctx, tick/2) == nil {
		saving, cancel := context.WithTimeout(ctx, store.LeaseTimeout/2)
		interval := 30 * time.Second // only a later start reads it
		if s.Store.Shared {
			interval = time.Second
		}
		var err error
		if r := s.report(); r.At.Sub(last.At) >= interval || s.Store.Shared && (r.Synced != last.Synced || len(r.Problems) != len(last.Problems)) {
			if err = s.lease.SaveReport(saving, r); err == nil {
				last = r
			}
		}
		err = errors.Join(err, s.saveCheckpoint(saving))
		if cancel(); errors.Is(err, store.ErrDeposed) {
			return store.ErrDeposed
		}
		_ = s.note(ctx, savingCheckpoint, err)
	}
	return nil
}

// saveCheckpoint saves the latest place before which all work is done or safe.
func (s *starter) saveCheckpoint(ctx context.Context) error {
	p, at := &s.checkpoints, s.queue.place()
	if n := len(p.places); n > 0 && p.places[n-1].number == at.number || n == maxGoals {
		p.places = p.places[:n-1]
	}
	p.places = append(p.places, at)
	unfinished := s.ledger.oldest(blocksCheckpoint)
	done := slices.IndexFunc(p.places, func(at place) bool { return at.number >= unfinished.number })
	if done < 0 {
		done = len(p.places)
	}
	if done == 0 {
		return nil
	}
	position := p.places[done-1].resume.Position()
	// Where the state shares the source's binlog, each save moves the position. Only changes hurry it.
	quiet := p.places[done-1].number == p.savedNumber && time.Since(p.savedAt) < 5*time.Second
	if position.Server != "" && position != p.saved && !quiet {
		if err := s.lease.SaveCheckpoint(ctx, position); err != nil {
			return err
		}
		p.saved, p.savedNumber, p.savedAt = position, p.places[done-1].number, time.Now()
	}
	p.places = p.places[done-1:]
	return nil
}
