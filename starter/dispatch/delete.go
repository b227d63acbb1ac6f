package dispatch

import (
	"context"
	"time"

	"github.com/unstale/unstale/models"
)

// deleteApplier makes a stuck model's keys safe without MySQL or Temporal. It leaves every key, to
// be filled when the model recovers. It reports a fault if some may not be deleted.
type deleteApplier struct{ d *Dispatcher }

func (a deleteApplier) apply(ctx context.Context, t task) (left []models.Work) {
	for _, work := range t.batch.Work {
		left = append(left, a.markCached(ctx, work)...)
	}
	if err := a.d.Deleter.Delete(ctx, t.batch); err != nil {
		t.report(t.batch.Work[0].Model, &models.Fault{Cause: err.Error()})
	}
	return left
}

// presenceTimeout bounds how long a delete is put off to find out which keys are cached.
const presenceTimeout = 300 * time.Millisecond

// markCached gives the size Refill to the keys that are cached now, and that a refresh would skip
// once they are deleted.
func (a deleteApplier) markCached(ctx context.Context, work models.Work) []models.Work {
	m := a.d.models[work.Model]
	skipsAbsent := m != nil && m.Fills() && work.Size != models.Refill && (!m.FillsAbsent() || work.Size == models.Bulk)
	if !skipsAbsent || work.Kind != models.Keys {
		return []models.Work{work}
	}
	ctx, cancel := context.WithTimeout(ctx, presenceTimeout)
	defer cancel()
	present, _ := a.d.Cache.Present(ctx, work.Targets.Keys()) // without an answer they stay absent, which is safe
	cached := work
	cached.Targets = models.TargetsOf(present)
	marked := without(models.Batch{Work: []models.Work{work}}, []models.Work{cached}).Work
	if len(present) > 0 {
		cached.Size = models.Refill
		marked = append(marked, cached)
	}
	return marked
}
