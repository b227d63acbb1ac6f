package starter

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// followUp hands on what must happen after keys have been made right.
func (s *starter) followUp(ctx context.Context, batch models.Batch, t ticket) error {
	for _, work := range batch.Work {
		m, part := s.byName[work.Model], models.Batch{Work: []models.Work{work}}
		if m == nil {
			continue
		}
		err := s.owePurges(ctx, m, part, t)
		switch {
		case err != nil || !s.needsSecondDelete(m):
		case len(work.Targets) >= models.BulkKeys && work.Kind == models.Keys: // enough for a workflow of its own
			err = s.deleteAgain(ctx, m.SecondDelete, part, false)
		default:
			err = s.send(ctx, s.secondLane(m, work.Kind == models.Patterns), part.Dirty(), t)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// needsSecondDelete reports whether an application can put an old value back. One that read a
// generation before it changed writes under the old number, where only a replica can mislead it.
func (s *starter) needsSecondDelete(m *catalog.Model) bool {
	return !m.Fills() && (s.MySQL.HasReplicas() || m.OnlyDeletes() && m.SecondDelete > 0)
}

// secondLane gathers keys into one delayed workflow a second. The checkpoint passes them only
// once Temporal has that workflow.
func (s *starter) secondLane(m *catalog.Model, scans bool) *lane {
	l := &lane{hold: hold{blocks: checkpoint, what: fmt.Sprintf("second deletes after %s", m.SecondDelete)}, pace: time.Second, parallel: 2}
	if scans { // one at a time, however long each takes
		l.hold.what, l.hold.slow, l.parallel = "second deletes of the patterns of "+m.Name, true, 1
		l.overflow = func(ctx context.Context) error {
			return s.owe(ctx, store.LateSweepOf(m.Name, "more of its patterns were waiting than memory allows"))
		}
	}
	l.deliver = func(ctx context.Context, dirty models.Dirty, _ *hold) error {
		return s.deleteAgain(ctx, m.SecondDelete, s.Catalog.Batch(dirty, models.Origin{}), scans)
	}
	return l
}

// deleteAgain starts the workflows of a second delete and, with await, waits for their end.
func (s *starter) deleteAgain(ctx context.Context, delay models.Duration, all models.Batch, await bool) error {
	in := models.SecondDelete{Delay: delay}
	if s.MySQL.HasReplicas() {
		err := s.persist(ctx, askingMySQL, func() error {
			barrier, err := s.MySQL.Barrier(ctx)
			in.Replicas, in.ReplicaWait = &barrier, s.MySQL.ReplicaWait()
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, batch := range all.Split(all.Len()) {
		options := s.options("second-delete", batch)
		in.Models = batch.Models()
		in.Batch, _ = json.Marshal(batch)
		err := s.persist(ctx, usingTemporal, func() error {
			run, err := s.start(ctx, options, models.SecondDeleteWorkflow, batch, in)
			if err == nil && await {
				err = run.Get(ctx, nil)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
