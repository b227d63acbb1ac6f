package activities

import (
	"context"
	"encoding/json"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// DeleteAgain is Refresh, for a second delete.
func (a *Activities) DeleteAgain(ctx context.Context, packed json.RawMessage) (models.Outcome, error) {
	batch := models.Batch{Again: true}
	if err := json.Unmarshal(packed, &batch); err != nil {
		return models.Outcome{}, err
	}
	batch.Limit = models.TimeLimit{} // nobody would delete what it left
	applied, err := a.Refresh(ctx, batch)
	return applied.Outcome, err
}

// AwaitReplicas returns once every listed replica has reached the barrier. It fails now and then
// while one has not, so that the UI names it.
func (a *Activities) AwaitReplicas(ctx context.Context, barrier models.Barrier) error {
	defer heartbeat(ctx)()
	return a.Refresher.AwaitReplicas(ctx, barrier)
}

// RequestLateSweeps has the models swept once the replicas have caught up.
func (a *Activities) RequestLateSweeps(ctx context.Context, names []string) error {
	var sweeps []store.Sweep
	for _, name := range names {
		sweeps = append(sweeps, store.LateSweepOf(name, "a replica was too far behind for the second delete to wait"))
	}
	return a.Store.RequestSweeps(ctx, sweeps...)
}
