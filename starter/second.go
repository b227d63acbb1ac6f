package starter

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/unstale/unstale/models"
)

// followUp hands on what must happen after keys have been made right.
func (s *starter) followUp(ctx context.Context, dirty models.Dirty, t ticket) error {
	for scope, keys := range dirty {
		m := s.byName[scope.Model]
		if m == nil || len(keys) == 0 {
			continue
		}
		if err := s.owePurges(ctx, m, models.Dirty{scope: keys}, t); err != nil {
			return err
		}
		if part := (models.Dirty{scope: keys}); s.needsSecondDelete(m) {
			if err := s.deleteAgain(ctx, m, scope, part, t); err != nil {
				return err
			}
		}
	}
	return nil
}

// needsSecondDelete reports whether an application can put an old value back. One that read a
// generation before it changed writes under the old number, where only a replica can mislead it.
func (s *starter) needsSecondDelete(m *models.Model) bool {
	return !m.Fills() && (s.Source.HasReplicas() || m.Strategy == models.Invalidate && m.SecondDelete > 0)
}

// deleteAgain gathers keys into one delayed workflow a second. The checkpoint passes them only
// once Temporal has that workflow.
func (s *starter) deleteAgain(ctx context.Context, m *models.Model, scope models.Scope, dirty models.Dirty, t ticket) error {
	l := &lane{hold: hold{blocks: checkpoint, what: fmt.Sprintf("second deletes after %s", m.SecondDelete)}, pace: time.Second, parallel: 2}
	scans := scope.Reach == models.Patterns
	if scans { // one at a time, however long each takes
		l.hold.what, l.hold.slow, l.parallel = "second deletes of the patterns of "+m.Name, true, 1
		l.overflow = func(ctx context.Context) error {
			return s.owe(ctx, models.LateSweepOf(m.Name, "more of its patterns were waiting than memory allows"))
		}
	}
	l.deliver = func(ctx context.Context, dirty models.Dirty, _ *hold) error {
		in := models.SecondDelete{Delay: m.SecondDelete}
		if s.Source.HasReplicas() {
			err := s.persist(ctx, askingMySQL, func() error {
				barrier, err := s.Source.Barrier(ctx)
				in.Replicas, in.ReplicaWait = &barrier, s.Source.ReplicaWait()
				return err
			})
			if err != nil {
				return err
			}
		}
		for _, batch := range s.Catalog.Batch(dirty, models.Origin{}).Split(dirty.Len()) {
			options := s.options("second-delete", batch)
			in.Models = batch.Models()
			in.Batch, _ = json.Marshal(batch)
			err := s.persist(ctx, usingTemporal, func() error {
				run, err := s.start(ctx, options, models.SecondDeleteWorkflow, batch, in)
				if err == nil && scans {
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
	return s.send(ctx, l, dirty, t)
}
