package starter

import (
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/models"
)

// begin puts the reader at the checkpoint. A first run starts at the end of the log, and saves that
// before it calls itself ready.
func (s *starter) begin(ctx context.Context) error {
	if !s.Sources.Binlog {
		return nil
	}
	if s.lease.State.Checkpoint == nil {
		start, err := binlog.Begin(ctx, s.MySQL)
		if err != nil {
			return err
		}
		if err := s.lease.SaveCheckpoint(ctx, start); err != nil {
			return err
		}
		s.lease.State.Checkpoint = &start
	}
	return s.jump(ctx, *s.lease.State.Checkpoint, "")
}

// jump moves the reader. With a reason, it first has every model swept.
func (s *starter) jump(ctx context.Context, to models.Position, reason string) error {
	mark := binlog.MarkAt(to)
	tx := binlog.Transaction{End: mark, Seen: mark, Resume: mark, Redefined: true}
	if reason != "" {
		s.Log.Warn("sweeping every model", "reason", reason)
		tx.Dirtied, tx.Time = s.Catalog.SweepAll(reason, s.policy), time.Now()
	}
	_, err := s.queue.addLogged(ctx, &tx)
	return err
}

// tail reads the binlog into the queue, and reconnects for ever.
func (s *starter) tail(ctx context.Context) {
	if !s.Sources.Binlog {
		s.withoutLog(ctx)
		return
	}
	reader := binlog.Reader{MySQL: s.MySQL, Catalog: s.Catalog, Policy: s.policy}
	var lost error
	for pause := time.Duration(0); sleep(ctx, pause) == nil; {
		connected := false
		from, err := s.reposition(ctx, lost)
		if err == nil {
			lost, err = nil, reader.Read(ctx, from, func(tx *binlog.Transaction) error {
				if !connected {
					connected = true
					s.troubles.set(readingLog, nil)
				}
				return s.take(ctx, tx)
			})
		}
		if s.note(ctx, readingLog, err) != nil && ctx.Err() == nil {
			s.Metrics.Reconnects.Inc()
		}
		if errors.Is(err, binlog.ErrLost) {
			lost = err
		}
		if pause = min(2*pause+50*time.Millisecond, time.Second); connected {
			pause = 50 * time.Millisecond
		}
	}
}

// reposition finds where to read on from: where the reader stopped or, if the server cannot go on
// from there, its end.
func (s *starter) reposition(ctx context.Context, lost error) (models.Position, error) {
	stopped := s.queue.place().end.Position()
	from, doubt, err := binlog.Resume(ctx, s.MySQL, stopped)
	if err == nil && lost != nil && doubt == "" {
		from, err = binlog.Begin(ctx, s.MySQL)
		doubt = lost.Error()
	}
	if err == nil && (from != stopped || doubt != "") {
		err = s.jump(ctx, from, doubt)
	}
	return from, err
}

func (s *starter) take(ctx context.Context, tx *binlog.Transaction) error {
	behind, err := s.queue.addLogged(ctx, tx)
	if len(tx.Dirtied) == 0 {
		return err
	}
	if !behind { // else their workflow is as near as this would be
		s.offerEarly(tx.Dirtied)
	}
	if tx.Dirtied[len(tx.Dirtied)-1].Key == binlog.StatementLogged {
		s.Metrics.Statements.Inc()
	}
	return err
}

// schemaInterval is how often workers read the schema again when no binlog tells of DDL.
const schemaInterval = 10 * time.Second

// withoutLog stands in for the reader of the binlog when that is off.
func (s *starter) withoutLog(ctx context.Context) {
	s.troubles.set(readingLog, nil)
	for sleep(ctx, schemaInterval) == nil {
		_ = s.jump(ctx, models.Position{}, "")
	}
}
