package starter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// debts are the holds for work that is safe in the store, sweeps and parked keys. They keep their
// models from counting as fresh, and let the checkpoint move.
type debts struct {
	mu     sync.Mutex
	hold   *hold // until the store's debts are first known
	byName map[string][]debt
}

type debt struct {
	hold *hold
	owed int64 // a sweep that has answered this many causes pays it
}

// mirrorDebts makes the holds match the board. Whoever adds a debt calls it while still holding
// the work that caused it, and so the debt is as old as that work.
func (s *starter) mirrorDebts() {
	d := &s.debts
	d.mu.Lock()
	defer d.mu.Unlock()
	snapshot, next := s.Store.Snapshot(), map[string][]debt{}
	keep := func(name, model, what string, owed, done int64) {
		for len(d.byName[name]) > 0 && d.byName[name][len(d.byName[name])-1].owed > done {
			last := len(d.byName[name]) - 1
			next[name], d.byName[name] = append([]debt{d.byName[name][last]}, next[name]...), d.byName[name][:last]
		}
		switch n := len(next[name]); {
		case n > 0 && next[name][n-1].owed == owed:
		case n == 2: // one for the sweep under way, and one for all causes since
			next[name][1].owed = owed
		default:
			causes := func(h *hold) bool { return blocksModel(model)(h) && (blocksCheckpoint(h) || h.model == "") }
			t := s.ledger.oldest(causes).older(ticket{number: s.ledger.latest()})
			next[name] = append(next[name], debt{s.ledger.hold(hold{ticket: t, blocks: freshness, model: model, what: what}), owed})
		}
	}
	for _, sweep := range snapshot.Sweeps {
		if !sweep.Late {
			keep(sweep.Name, sweep.Model, fmt.Sprintf("a sweep of %s (%s)", sweep.Model, sweep.Reason), sweep.Requested, sweep.Done)
		}
	}
	for _, parked := range snapshot.Parked {
		what := pausedText(parked.Model, parked.PausedBy)
		keep(what, parked.Model, what, 1, 0)
	}
	for _, paid := range d.byName {
		for _, debt := range paid {
			s.ledger.release(debt.hold)
		}
	}
	d.byName = next
}

// backdateDebts makes every debt older than any work: what it will mend may be of any age.
func (s *starter) backdateDebts() {
	s.debts.mu.Lock()
	defer s.debts.mu.Unlock()
	for _, debts := range s.debts.byName {
		for _, debt := range debts {
			s.ledger.amend(debt.hold, func(h *hold) { h.ticket = ticket{} })
		}
	}
}

// sweepsOf returns the sweeps that make a model right when any of its keys may be stale.
func (s *starter) sweepsOf(m *catalog.Model, reason string) []store.Sweep {
	sweeps := []store.Sweep{store.SweepOf(m.Name, reason)}
	if !m.Fills() && s.MySQL.HasReplicas() {
		sweeps = append(sweeps, store.LateSweepOf(m.Name, reason))
	}
	return sweeps
}

func (s *starter) owe(ctx context.Context, sweeps ...store.Sweep) error {
	if len(sweeps) == 0 {
		return nil
	}
	err := s.persist(ctx, savingState, func() error { return s.Store.RequestSweeps(ctx, sweeps...) })
	s.mirrorDebts()
	return err
}

const (
	maxSweeps = 4 // at once
	// sweepRest follows each sweep, so that a stream of causes does not scan Redis without a break.
	sweepRest = time.Second
)

// sweep runs each sweep that is owed.
func (s *starter) sweep(ctx context.Context) {
	if s.Store.Shared { // let workers on an older config learn that it is old
		_ = sleep(ctx, 2*store.SnapshotInterval)
	}
	var running sync.Map
	var jobs sync.WaitGroup
	defer jobs.Wait()
	turns := make(chan struct{}, maxSweeps)
	for {
		changed := s.Store.Changed()
		s.mirrorDebts()
		for _, sweep := range s.Store.Snapshot().Sweeps {
			if _, busy := running.LoadOrStore(sweep.Name, true); !busy {
				jobs.Go(func() {
					defer running.Delete(sweep.Name)
					if s.runSweep(ctx, sweep.Name, turns) {
						_ = sleep(ctx, sweepRest)
					}
				})
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(sweepRest / 2):
		}
	}
}

// runSweep reports whether it tried. A sweep that fails or is canceled is still owed.
func (s *starter) runSweep(ctx context.Context, name string, turns chan struct{}) bool {
	if sweep, _ := s.Store.Snapshot().Sweep(name); !sweep.Late { // a late one may wait for days
		turns <- struct{}{}
		defer func() { <-turns }()
	}
	snapshot := s.Store.Snapshot()
	sweep, owed := snapshot.Sweep(name)
	override, _ := snapshot.Switches.Policy(sweep.Model, models.TableName{}, nil)
	if !owed || override.PausedBy != 0 || ctx.Err() != nil {
		return false
	}
	var err error
	if s.byName[sweep.Model] != nil || sweep.Retired != nil {
		s.Log.Info("sweeping", "model", sweep.Model, "reason", sweep.Reason)
		err = s.Sweep(ctx, sweep)
	}
	if err == nil {
		s.Metrics.Sweeps.WithLabelValues(sweep.Model).Inc() // first: a sync may return once it is finished
		err = s.Store.FinishSweep(ctx, sweep)
	}
	if s.mirrorDebts(); err != nil && ctx.Err() == nil {
		s.Log.Warn("a sweep did not finish, and will run again", "model", sweep.Model, "error", err)
	}
	return true
}
