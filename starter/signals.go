package starter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/client/shared/deadline"
)

const (
	readingOutbox    = "relaying the outbox"
	awaitingVersions = "waiting for signals' versions"
	// signalInterval is how often the outbox and the waiting signals are looked at.
	signalInterval = 100 * time.Millisecond
)

// signals is what stands between services' signals and the store's queue.
type signals struct {
	outbox *semaphore.Weighted // a mutex that a sync can give up on

	mu sync.Mutex
	// since holds, for each signal that waits for its version, the last goal that was set without it.
	since map[uint64]goal
	last  goal
}

func (s *starter) relayOutbox(ctx context.Context) {
	for s.Sources.Outbox && sleep(ctx, signalInterval) == nil {
		_ = s.drainOutbox(ctx)
	}
}

func (s *starter) drainOutbox(ctx context.Context) error {
	if !s.Sources.Outbox {
		return nil
	}
	if err := s.signals.outbox.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("the outbox is being relayed: %w", err)
	}
	defer s.signals.outbox.Release(1)
	return s.note(ctx, readingOutbox, s.Intake.DrainOutbox(ctx))
}

func (s *starter) releaseWaiting(ctx context.Context) {
	for tidied := time.Now(); sleep(ctx, signalInterval) == nil; {
		changed := s.Store.Changed()
		waiting, err := s.Intake.Release(ctx)
		if s.note(ctx, awaitingVersions, err) == nil && !waiting && !s.Store.Shared { // this instance will hear of the next
			select {
			case <-ctx.Done():
			case <-changed:
			case <-time.After(time.Minute):
			}
		}
		if time.Since(tidied) > time.Minute {
			tidied, _ = time.Now(), s.note(ctx, savingState, s.Store.ForgetIDs(ctx))
		}
	}
}

// coverSignals brings the outbox into the store's queue, and dates a goal back to before the oldest
// signal that waits for its version. The queue must be drained after it: that is where a signal
// goes when its wait ends.
func (s *starter) coverSignals(ctx context.Context, g *goal) error {
	if err := s.drainOutbox(ctx); err != nil {
		return err
	}
	w := &s.signals
	w.mu.Lock()
	defer w.mu.Unlock()
	ids, err := s.Store.WaitingIDs(ctx)
	if err != nil {
		return s.note(ctx, savingState, err)
	}
	set, since := *g, make(map[uint64]goal, len(ids))
	for _, id := range ids {
		before, known := w.since[id]
		if !known {
			before = w.last
		}
		if since[id] = before; before.at.Before(g.at) {
			*g = before
		}
	}
	if w.since = since; set.at.After(w.last.at) {
		w.last = set
	}
	return nil
}

// setWholeGoal sets a goal that no signal from before the call is left out of.
func (s *starter) setWholeGoal(ctx context.Context) (goal, error) {
	start := time.Now()
	g, err := s.setGoal(ctx)
	for err == nil && g.at.Before(start) {
		if err = sleep(ctx, signalInterval/4); err == nil {
			g, err = s.setGoal(ctx)
		}
		if err != nil && deadline.Err(ctx) != nil {
			return g, errors.New("signals whose versions the primary does not have yet")
		}
	}
	return g, err
}
