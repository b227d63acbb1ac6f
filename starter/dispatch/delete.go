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
	for try := range wait.Backoff(ctx, 50*time.Millisecond, 500*time.Millisecond) {
		var err error
		r.batch.Work, err = a.deleteOnce(ctx, r.batch)
		// While Redis refuses they are queued too, so that a workflow shows the retries and their cause.
		if (err == nil || try == 1) && d.addOrSweep(ctx, q.deleted, q.id.model, r.changes(q.id.model, r.batch.Work)) != nil {
			break
		}
		if err == nil {
			return nil
		}
		// A pattern cannot be finished while a shard is down. Later ones must get their turn on the others.
		if try >= triesInTurn && q.followsShards() && len(d.Shards.DownShards()) > 0 {
			break
		}
	}
	return r.batch.Work
}

// triesInTurn is how many tries take about half a second.
const triesInTurn = 4

// deleteOnce returns the batch's keys, with those that were cached marked to be filled again.
func (a deleteApplier) deleteOnce(ctx context.Context, batch models.Batch) ([]models.Work, error) {
	var marked []models.Work
	for _, work := range batch.Work {
		parts, err := a.markCached(ctx, work)
		if err != nil {
			return batch.Work, err
		}
		marked = append(marked, parts...)
	}
	return marked, a.q.d.Deleter.Delete(ctx, batch)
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
