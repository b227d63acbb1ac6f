package starter

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// fly takes a batch from the queue to the end of its workflow. Only a shutdown stops it, and then
// its hold stays, so that the checkpoint does not pass it.
func (s *starter) fly(ctx context.Context, b *batch) {
	defer s.queue.landed(b)
	keys := b.dirty.Len()
	s.ledger.amend(b.hold, func(h *hold) { h.keys, h.what = keys, "commits to become visible" })
	if s.ready(ctx, b) != nil || s.route(ctx, b.dirty, b.hold.ticket) != nil || s.apply(ctx, b.dirty, b.origin, b.hold) != nil {
		return
	}
	if !b.committed.IsZero() {
		s.Metrics.Delay.Observe(time.Since(b.committed).Seconds())
	}
	s.Metrics.Transactions.Add(float64(b.origin.Transactions))
	s.progress.transactions.Add(int64(b.origin.Transactions))
	s.ledger.release(b.hold)
}

// ready waits until a batch's commits are visible, and then runs its lookups.
func (s *starter) ready(ctx context.Context, b *batch) error {
	if b.logged {
		if err := s.awaitVisible(ctx, b.seen); err != nil {
			return err
		}
	}
	return s.persist(ctx, askingMySQL, func() error {
		if _, err := s.MySQL.Expect(ctx, models.Origin{Schema: b.origin.Schema}); err != nil {
			return err
		}
		return s.MySQL.Resolve(ctx, s.Catalog, b.dirty)
	})
}

// awaitVisible returns once all up to a mark can be seen. After a failure it asks for the reader's
// latest mark instead: a failover may have lost this one's commits, and is followed by a sweep.
func (s *starter) awaitVisible(ctx context.Context, seen binlog.Mark) error {
	return s.persist(ctx, askingMySQL, func() error {
		err := s.MySQL.AwaitVisible(ctx, seen.Position().GTIDs)
		if err != nil {
			seen = s.queue.place().seen
		}
		if errors.Is(err, mysql.ErrNotYet) {
			return errors.New("a commit in the binlog is not visible yet; semi-sync may be waiting for a replica")
		}
		return err
	})
}

// route takes out of dirty all that does not go into the batch's own workflow.
func (s *starter) route(ctx context.Context, dirty models.Dirty, t ticket) error {
	var sweeps []store.Sweep
	for scope, keys := range dirty {
		m, part := s.byName[scope.Model], models.Dirty{scope: keys}
		var err error
		switch {
		case m == nil: // queued for a model that has left the config; a workflow deletes its keys
			continue
		case scope.PausedBy != 0:
			err = s.park(ctx, scope, part, t)
		case scope.Kind == models.Whole:
			sweeps = append(sweeps, s.sweepsOf(m, keys.Targets()[0].Key)...)
		case !s.withinRate(m, scope, len(keys)):
			err = s.throttle(ctx, m, scope, part, t)
		case isAggregate(m, scope):
			err = s.aggregate(ctx, m, part, t)
		default:
			continue
		}
		if delete(dirty, scope); err != nil {
			return err
		}
	}
	return s.owe(ctx, sweeps...)
}

// apply runs keys as workflows, along with any that were held back from earlier batches.
func (s *starter) apply(ctx context.Context, dirty models.Dirty, origin models.Origin, h *hold) error {
	t, err := s.airspace.enter(ctx, &s.ledger, &dirty, h, s.queue.budget == nil)
	if err != nil {
		return err
	}
	batch := s.Catalog.Batch(dirty, origin)
	var parts errgroup.Group
	parts.SetLimit(3)
	for i, part := range batch.Split(batch.Len()) {
		if i > 0 {
			if err := s.queue.spend(ctx); err != nil {
				break
			}
		}
		parts.Go(func() error { return s.runApply(ctx, part, h) })
	}
	if err := errors.Join(parts.Wait(), ctx.Err()); err != nil {
		return err
	}
	if s.airspace.leave(&dirty) {
		s.queue.nudge()
	}
	s.ledger.amend(h, func(h *hold) { h.what = "second deletes and purges to be handed on" })
	return s.followUp(ctx, batch, t)
}
