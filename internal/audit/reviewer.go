package audit

import (
	"context"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// reviewInterval is how often keys in doubt are looked at again.
const reviewInterval = 2 * time.Second

// DoubtReviewer takes keys off the lists of those in doubt once they have expired, or it has become
// clear whose they are.
type DoubtReviewer struct {
	*Auditor
	after map[string]uint64 // by model, the last page that was reviewed
}

// Run reviews the keys in doubt until ctx ends.
func (r *DoubtReviewer) Run(ctx context.Context) {
	wait.Every(ctx, reviewInterval, func() {
		if err := r.Review(ctx); err != nil { // whatever is down has been reported already
			r.Log.Debug("a review of keys in doubt failed", "error", err)
		}
	})
}

// Review looks at a page of each model's keys in doubt, and goes on for as long as that settles some.
func (r *DoubtReviewer) Review(ctx context.Context) error {
	if r.after == nil {
		r.after = map[string]uint64{}
	}
	for model := range r.Store.Snapshot().Doubts {
		m := r.Current(model)
		if m == nil {
			continue
		}
		if _, paused := m.PausedBy(r.Store.Snapshot().Switches); paused {
			continue
		}
		for settled := true; settled; {
			page, err := r.Store.NextDoubts(ctx, model, r.after[model])
			if err == nil && page.ID == 0 {
				page, err = r.Store.NextDoubts(ctx, model, 0)
			}
			if err == nil {
				settled, err = r.reviewPage(ctx, m, page)
			}
			if err != nil {
				return err
			}
			r.after[model] = page.ID
		}
	}
	return nil
}

// reviewRowsAge is how old the reading of a whole table may be in a review.
const reviewRowsAge = 10 * time.Minute

func (r *DoubtReviewer) reviewPage(ctx context.Context, m *catalog.Model, page store.DoubtPage) (settled bool, err error) {
	present, err := r.Cache.Present(ctx, page.Keys.Keys())
	if err != nil {
		return false, err
	}
	answer, err := r.Owners.Classify(ctx, ownership.Question{Model: m, Keys: present, Scanning: true, RowsSince: time.Now().Add(-reviewRowsAge)})
	if err != nil {
		return false, err
	}
	if err := r.DeleteKeys(ctx, m, answer.Owned); err != nil { // as the sweep would have
		return false, err
	}
	gone := slices.DeleteFunc(page.Keys.Keys(), models.KeySetOf(answer.InDoubt).Has)
	return len(gone) > 0, r.Store.RemoveDoubts(ctx, page.ID, gone)
}
