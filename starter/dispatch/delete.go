package dispatch

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
)

// deleteApplier makes a stuck queue's keys safe without MySQL or Temporal. It deletes them, and only
// then queues them to be filled.
type deleteApplier struct{ q *modelQueue }

func (a deleteApplier) apply(ctx context.Context, r request) []models.Work {
	q, d := a.q, a.q.d
	if !q.isStuck() { // a rate limit has kept these keys until after the fault
		return r.batch.Work
	}
	undeleted := r.batch.Work
	for try := range wait.Backoff(ctx, 50*time.Millisecond, 500*time.Millisecond) {
		deleted, failed := a.deleteEach(ctx, undeleted, try)
		// Keys that Redis refuses get a workflow too if there is none, to show the retries and their cause.
		if len(deleted) == 0 && q.deleted.IdleFor() > 0 {
			deleted = failed
		}
		if len(deleted) > 0 && d.addOrSweep(ctx, q.deleted, q.id.model, r.changes(q.id.model, deleted)) != nil {
			break
		}
		undeleted = failed
		// A pattern cannot be finished while a shard is down. Later ones must get their turn on the others.
		if len(failed) == 0 || try >= patientTries && q.followsShards() && len(d.Shards.DownShards()) > 0 {
			break
		}
	}
	return undeleted
}

// patientTries is how many tries take about a third of a second.
const patientTries = 4

// deleteEach returns the work that it has deleted, with the keys that were cached marked to be filled
// again, and the work that Redis refused. Late tries delete even without knowing which were cached.
func (a deleteApplier) deleteEach(ctx context.Context, all []models.Work, try int) (deleted, failed []models.Work) {
	for _, work := range all {
		marked, err := a.markCached(ctx, work)
		if err == nil || try >= patientTries {
			err = a.q.d.Deleter.Delete(ctx, models.Batch{Work: []models.Work{work}})
		}
		if err == nil {
			deleted = append(deleted, marked...)
		} else {
			failed = append(failed, work)
		}
	}
	return deleted, failed
}

// markCached gives the size Refill to the keys that are cached now, and that a refresh would skip
// once they are deleted.
func (a deleteApplier) markCached(ctx context.Context, work models.Work) ([]models.Work, error) {
	m := a.q.d.models[work.Model]
	skipsAbsent := m != nil && m.Fills() && work.Size != models.Refill && (!m.FillsAbsent() || work.Size == models.Bulk)
	if !skipsAbsent || work.Kind != models.Keys {
		return []models.Work{work}, nil
	}
	present, err := a.q.d.Cache.Present(ctx, work.Targets.Keys())
	if err != nil || len(present) == 0 {
		return []models.Work{work}, err
	}
	cached := work
	cached.Targets = models.TargetsOf(present)
	absent := without(models.Batch{Work: []models.Work{work}}, []models.Work{cached}).Work
	cached.Size = models.Refill
	return append(absent, cached), nil
}
