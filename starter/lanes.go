package starter

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// A lane gathers keys that go their own way, at their own pace, so that they hold up no others.
// Repeats collapse while they wait.
type lane struct {
	hold hold // what each load of keys holds back
	// pace is the time between loads, and patience how much longer it is while any is undelivered.
	pace, patience time.Duration
	parallel       int64
	// deliver gets each load, and returns an error only on shutdown.
	deliver func(context.Context, models.Dirty, *hold) error
	// overflow stands in for keys that find the lane full. Without it, they wait for room.
	overflow func(context.Context) error

	mu       sync.Mutex
	dirty    models.Dirty
	size     int
	underWay int
	waiting  *hold
	changed  pulse
}

// laneBytes is what a lane may hold: about 250,000 short keys.
const laneBytes = 16 << 20

// lanes are made when they are first needed.
type lanes struct {
	mu      sync.Mutex
	byName  map[string]*lane
	hurried bool
}

// hurry ends the pacing of lanes that a shutdown waits for.
func (ls *lanes) hurry() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.hurried = true
	for _, l := range ls.byName {
		l.hurry()
	}
}

func (l *lane) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hold.slow {
		l.pace = 0
		l.changed.fire()
	}
}

// send hands keys over to the lane whose hold has the same text as that of blueprint, which is used if
// there is none yet.
func (s *starter) send(ctx context.Context, blueprint *lane, dirty models.Dirty, t ticket) error {
	s.lanes.mu.Lock()
	l := s.lanes.byName[blueprint.hold.what]
	if l == nil {
		if l = blueprint; s.lanes.byName == nil {
			s.lanes.byName = map[string]*lane{}
		}
		if s.lanes.byName[l.hold.what], l.dirty = l, (models.Dirty{}); s.lanes.hurried {
			l.hurry()
		}
		s.workers.Go(func() { s.drive(s.work, l) })
	}
	s.lanes.mu.Unlock()

	l.mu.Lock()
	if l.size >= laneBytes && l.overflow != nil {
		l.mu.Unlock()
		return l.overflow(ctx)
	}
	defer l.mu.Unlock()
	if err := l.changed.until(ctx, &l.mu, func() bool { return l.size < batchBytes || l.overflow != nil }); err != nil {
		return err
	}
	if l.waiting == nil {
		l.hold.ticket = t
		l.waiting = s.ledger.hold(l.hold)
	}
	l.size += l.dirty.Absorb(dirty)
	keys := l.dirty.Len()
	s.ledger.amend(l.waiting, func(h *hold) { h.ticket, h.keys = h.older(t), keys })
	l.changed.fire()
	return nil
}

// drive delivers a lane's keys at once after a quiet spell, and then at its pace or when it has a
// batch's worth.
func (s *starter) drive(ctx context.Context, l *lane) {
	turns := semaphore.NewWeighted(l.parallel)
	for turns.Acquire(ctx, 1) == nil {
		l.mu.Lock()
		if l.changed.until(ctx, &l.mu, func() bool { return l.waiting != nil }) != nil {
			l.mu.Unlock()
			return
		}
		dirty, h := l.dirty, l.waiting
		l.dirty, l.size, l.waiting = models.Dirty{}, 0, nil
		l.underWay++
		l.changed.fire()
		s.workers.Go(func() {
			defer turns.Release(1)
			if l.deliver(ctx, dirty, h) == nil {
				s.ledger.release(h)
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			l.underWay--
			l.changed.fire()
		})
		l.rest(ctx, l.pace, func() bool { return l.pace == 0 })
		l.rest(ctx, l.patience, func() bool { return l.underWay == 0 })
		l.mu.Unlock()
	}
}

func (l *lane) rest(ctx context.Context, longest time.Duration, enough func() bool) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	_ = l.changed.until(ctx, &l.mu, func() bool { return enough() || l.size >= batchBytes })
}

// sweepInstead is the overflow of a model's lane.
func (s *starter) sweepInstead(m *catalog.Model) func(context.Context) error {
	return func(ctx context.Context) error {
		return s.owe(ctx, s.sweepsOf(m, "more of its keys were waiting than memory allows")...)
	}
}
