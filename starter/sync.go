package starter

import (
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/models"
)

// A goal is all that had been committed at one time.
type goal struct {
	at    time.Time
	asked int64 // the store's count of syncs, read before end
	end   models.Position
	// number is that of the last batch with any of it, once the reader has passed end.
	number uint64
}

// setGoal finds the end of each source.
func (s *starter) setGoal(ctx context.Context) (g goal, err error) {
	g.asked, g.at = s.Store.Snapshot().State.SyncAsked, time.Now()
	if err := s.coverSignals(ctx, &g); err != nil {
		return g, err
	}
	if err := s.note(ctx, savingState, s.drainQueued(ctx)); err != nil || !s.Sources.Binlog {
		return g, err
	}
	g.end, err = s.MySQL.End(ctx)
	return g, s.note(ctx, askingMySQL, err)
}

// reach numbers a goal if the reader has passed it.
func (g *goal) reach(p place) bool {
	at := p.end.Place()
	if at.Server != g.end.Server || at.Compare(g.end) < 0 {
		return false
	}
	g.number = p.number
	return true
}

// awaitRead waits until the reader has passed a goal. It polls: a backlog moves the position far
// too often to be told of each step.
func (s *starter) awaitRead(ctx context.Context, g *goal) bool {
	for pause := 200 * time.Microsecond; !g.reach(s.queue.place()); pause = min(2*pause, 5*time.Millisecond) {
		if sleep(ctx, pause) != nil {
			return false
		}
	}
	return true
}

// sync returns nothing once all that is committed now is in the cache. Otherwise it says why not,
// when ctx ends or it is worth starting again.
func (s *starter) sync(ctx context.Context, model string) models.Blocked {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.work, cancel)()
	left, err := s.awaitCommitted(ctx, model)
	if err != nil {
		report := s.report()
		return report.Blocked(model, err.Error())
	}
	if len(left) > 0 {
		return append(left, s.troubles.list()...)
	}
	return nil
}

// awaitCommitted waits for the work of all that is committed now. It returns the work that is left
// when ctx ends, or an error if it could not find out which work that is.
func (s *starter) awaitCommitted(ctx context.Context, model string) (left []string, err error) {
	if left := s.ledger.await(ctx, 0, func(h *hold) bool { return h == s.debts.hold }); len(left) > 0 {
		return left, nil
	}
	g, err := s.setWholeGoal(ctx)
	if err != nil {
		return nil, err
	}
	for {
		// A failover or a reset can put the goal out of reach. The end is then another, or lies before it.
		reading, stop := context.WithTimeout(ctx, time.Second)
		read := s.awaitRead(reading, &g)
		if stop(); read {
			break
		}
		if end, err := s.MySQL.End(ctx); err != nil || end.Server != g.end.Server || end.Compare(g.end) < 0 {
			return nil, fmt.Errorf("the binlog to be read from %s to %s", s.queue.place().end.Place(), g.end)
		}
	}
	if left := s.ledger.await(ctx, g.number, blocksModel(model)); len(left) > 0 {
		return left, nil
	}
	// Looking at Redis last catches a restart that undid the work, and adds its sweep to the ledger.
	if err := s.note(ctx, askingRedis, s.checkShards(ctx)); err != nil {
		return nil, err
	}
	return s.ledger.await(ctx, g.number, blocksModel(model)), nil
}
