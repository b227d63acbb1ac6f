package starter

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// scanInterval is the least time between two scans for a model's patterns.
const scanInterval = models.Duration(time.Second)

func isAggregate(m *catalog.Model, scope models.Scope) bool {
	return m.MinInterval > 0 || scope.Kind == models.Patterns
}

// aggregate sends keys to the model's long-running workflow, a few times in each of its intervals.
func (s *starter) aggregate(ctx context.Context, m *catalog.Model, dirty models.Dirty, t ticket) error {
	interval := m.MinInterval
	if interval == 0 {
		interval = scanInterval
	}
	return s.send(ctx, &lane{
		hold: hold{blocks: checkpoint | freshness, model: m.Name, slow: true, what: "the next recompute of " + m.Name},
		pace: 200 * time.Millisecond, patience: interval.Std() / 6, parallel: 8, // Temporal lets a workflow have ten updates open
		overflow: s.sweepInstead(m),
		deliver: func(ctx context.Context, dirty models.Dirty, h *hold) error {
			all := s.Catalog.Batch(dirty, s.queue.origin())
			for _, batch := range all.Split(all.Len()) {
				if err := s.recompute(ctx, m, models.Recompute{Batch: batch, Interval: interval}); err != nil {
					return err
				}
			}
			return s.followUp(ctx, all, h.ticket)
		},
	}, dirty, t)
}

// recompute returns once the workflow has made the keys right. It starts the workflow if need be.
func (s *starter) recompute(ctx context.Context, m *catalog.Model, in models.Recompute) error {
	options := s.options("aggregate", in.Batch)
	options.ID, options.StaticSummary = s.Store.Deployment.AggregateID(m.Name), m.Name
	update := func() error {
		handle, err := s.Temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
			WorkflowID: options.ID, UpdateName: models.DirtyUpdate, Args: []any{in}, WaitForStage: client.WorkflowUpdateStageCompleted,
		})
		if err != nil {
			return err
		}
		return handle.Get(ctx, nil)
	}
	return s.persist(ctx, usingTemporal, func() error {
		err := update()
		for temporal.Failed(err, models.ClosingError) && sleep(ctx, 200*time.Millisecond) == nil {
			err = update()
		}
		if !temporal.IsNotFound(err) {
			return err
		}
		if _, err := s.start(ctx, options, models.AggregateWorkflow, in.Batch, models.Aggregate{Model: m.Name}); err != nil {
			return err
		}
		return update()
	})
}
