package activities

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// DoubtReviewer takes keys off the lists of those in doubt once they have expired, or it has become
// clear whose they are.
type DoubtReviewer struct {
	*Activities
	after map[string]uint64 // by model, the last page that was reviewed
}

// Review looks at a page of each model's keys in doubt, and goes on for as long as that settles some.
func (r *DoubtReviewer) Review(ctx context.Context) error {
	if r.after == nil {
		r.after = map[string]uint64{}
	}
	for model := range r.Store.Snapshot().Doubts {
		k := r.current(model)
		if k == nil {
			continue
		}
		if _, paused := k.Model.PausedBy(r.Store.Snapshot().Switches); paused {
			continue
		}
		for settled := true; settled; {
			page, err := r.Store.NextDoubts(ctx, model, r.after[model])
			if err == nil && page.ID == 0 {
				page, err = r.Store.NextDoubts(ctx, model, 0)
			}
			if err == nil {
				settled, err = r.review(ctx, k, page)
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

func (r *DoubtReviewer) review(ctx context.Context, k *keeper, page store.DoubtPage) (settled bool, err error) {
	present, err := r.Cache.Present(ctx, page.Keys.Keys())
	if err != nil {
		return false, err
	}
	answer, err := r.Owners.Classify(ctx, ownership.Question{Model: k.Model, Keys: present, Scanning: true, RowsSince: time.Now().Add(-reviewRowsAge)})
	if err != nil {
		return false, err
	}
	if err := r.drop(ctx, k, answer.Owned); err != nil { // as the sweep would have
		return false, err
	}
	gone := slices.DeleteFunc(page.Keys.Keys(), models.KeySetOf(answer.InDoubt).Has)
	return len(gone) > 0, r.Store.RemoveDoubts(ctx, page.ID, gone)
}

// DeleteDoubts deletes some or all of a model's keys in doubt.
func (a *Activities) DeleteDoubts(ctx context.Context, model string, selector models.DoubtSelector) (models.Settled, error) {
	k := a.keepers[model]
	return a.settleDoubts(ctx, model, selector, func(keys []string) error {
		kept := a.Store.Snapshot().Kept[model] // a listed key may have been kept, or put in except, since its sweep
		return a.drop(ctx, k, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return kept.Has(key) || !k.Fits(key) }))
	})
}

// KeepDoubts records that some or all of a model's keys in doubt are the application's.
func (a *Activities) KeepDoubts(ctx context.Context, model string, selector models.DoubtSelector) (models.Settled, error) {
	unrecorded := 0
	result, err := a.settleDoubts(ctx, model, selector, func(keys []string) error {
		recorded, err := a.Store.Keep(ctx, model, keys)
		unrecorded += len(keys) - recorded
		return err
	})
	result.Unrecorded = unrecorded
	return result, err
}

// ReopenDoubts undoes KeepDoubts: some or all of the keys that were kept are in doubt again.
func (a *Activities) ReopenDoubts(ctx context.Context, model string, selector models.DoubtSelector) (models.Settled, error) {
	s, err := newSelection(selector)
	if err != nil {
		return models.Settled{}, err
	}
	count, err := a.Store.Reopen(ctx, model, s.selects)
	return models.Settled{Keys: count, Left: a.Store.Snapshot().Doubts[model], Unmatched: s.unmatched()}, err
}

// forgetKept stops treating keys as the application's once a row names them. They may hold that row
// from now on, so a sweep must not pass over them.
func (a *Activities) forgetKept(ctx context.Context, model string, named []string) error {
	if !slices.ContainsFunc(named, a.Store.Snapshot().Kept[model].Has) {
		return nil
	}
	return a.Store.Unkeep(ctx, model, models.KeySetOf(named).Has)
}

// reviewKept calls forgetKept for the kept keys that a row names now. Each sweep begins with it,
// because the event that caused the sweep may have added such rows without naming their keys.
func (a *Activities) reviewKept(ctx context.Context, m *catalog.Model, since time.Time) error {
	kept := slices.Collect(maps.Keys(a.Store.Snapshot().Kept[m.Name]))
	answer, err := a.Owners.Classify(ctx, ownership.Question{Model: m, Keys: kept, Scanning: true, RowsSince: since})
	if err != nil {
		return err
	}
	return a.forgetKept(ctx, m.Name, answer.Owned)
}

// settleDoubts hands the selected keys to settle, a page at a time, and takes them off the list.
func (a *Activities) settleDoubts(ctx context.Context, model string, selector models.DoubtSelector, settle func([]string) error) (result models.Settled, err error) {
	s, err := newSelection(selector)
	if err != nil {
		return result, err
	}
	bySweep := map[string]int{} // two may list the same keys
	for after := uint64(0); ; {
		page, err := a.Store.NextDoubts(ctx, model, after)
		if err != nil || page.ID == 0 {
			result.Left, result.Unmatched = a.Store.Snapshot().Doubts[model], s.unmatched()
			return result, err
		}
		after = page.ID
		keys := slices.DeleteFunc(page.Keys.Keys(), func(key string) bool { return !s.selects(key) })
		if len(keys) == 0 {
			continue
		}
		if err := settle(keys); err != nil {
			return result, err
		}
		if err := a.Store.RemoveDoubts(ctx, page.ID, keys); err != nil {
			return result, err
		}
		bySweep[page.Job] += len(keys)
		result.Keys = max(result.Keys, bySweep[page.Job])
	}
}
