package starter

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// purgeInterval is how often purges are saved, and how often each entry's workflow may start.
const purgeInterval = 500 * time.Millisecond

// owePurges saves the keys whose URLs must be called. The checkpoint waits for the store, and
// nothing waits for the endpoint.
func (s *starter) owePurges(ctx context.Context, m *catalog.Model, batch models.Batch, t ticket) error {
	if len(m.Purgers) == 0 {
		return nil
	}
	return s.send(ctx, &lane{
		hold: hold{blocks: checkpoint, what: "the purges of " + m.Name + " to be saved"}, pace: purgeInterval, parallel: 1,
		deliver: func(ctx context.Context, dirty models.Dirty, _ *hold) error {
			all := models.KeySet{}
			for _, keys := range dirty {
				all.AddTargets(keys.Targets())
			}
			for _, p := range m.Purgers {
				keys := slices.DeleteFunc(all.Targets().Keys(), func(key string) bool { return !p.Concerns(key) })
				if err := s.persist(ctx, savingState, func() error { return s.savePurges(ctx, p.PurgeEntry, keys) }); err != nil {
					return err
				}
			}
			return nil
		},
	}, batch.Dirty(), t)
}

func (s *starter) savePurges(ctx context.Context, entry models.PurgeEntry, keys []string) error {
	dropped, err := s.Store.AddPurges(ctx, entry, keys)
	if dropped == 0 {
		return err
	}
	s.Metrics.Purges.WithLabelValues(entry.Model, "dropped").Add(float64(dropped))
	reject := models.Reject{Kind: "purge", Subject: fmt.Sprintf("%s for %d keys", entry, dropped), Cause: "too many keys are waiting for this endpoint; empty its whole cache once it is back"}
	s.Log.Error("purges were dropped", "which", reject.Subject, "cause", reject.Cause)
	return s.Store.AddRejects(ctx, []models.Reject{reject})
}

// purge runs each purge entry's one workflow whenever it is owed keys.
func (s *starter) purge(ctx context.Context) {
	var entries sync.WaitGroup
	defer entries.Wait()
	for _, m := range s.Catalog {
		for _, p := range m.Purgers {
			entries.Go(func() {
				for sleep(ctx, purgeInterval) == nil {
					if err := s.runPurge(ctx, p.PurgeEntry); err != nil && ctx.Err() == nil {
						s.Log.Warn("purges did not finish, and will run again", "entry", p.String(), "error", err)
						_ = sleep(ctx, 4*purgeInterval)
					}
				}
			})
		}
	}
}

func (s *starter) runPurge(ctx context.Context, entry models.PurgeEntry) error {
	if owed, err := s.Store.PendingPurges(ctx, entry, 1); err != nil || len(owed) == 0 {
		return err
	}
	run, err := s.start(ctx, client.StartWorkflowOptions{
		ID:        s.Store.Deployment.WorkflowID(fmt.Sprintf("purge-urls-%s-%d", entry.Model, entry.Index)),
		TaskQueue: s.Store.Deployment.TaskQueue(), WorkflowTaskTimeout: temporal.TaskTimeout,
	}, models.PurgeURLsWorkflow, models.Batch{Work: []models.Work{{Scope: models.Scope{Model: entry.Model}}}}, entry)
	if err != nil {
		return err
	}
	return run.Get(ctx, nil)
}
