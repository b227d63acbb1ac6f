package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/models"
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
	for model := range r.Store.Board().Doubts {
		for k, settled := r.current(model), true; k != nil && settled; {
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

func (r *DoubtReviewer) review(ctx context.Context, k *keeper, page models.DoubtPage) (settled bool, err error) {
	present, err := r.Cache.Present(ctx, page.Keys.Keys())
	if err != nil {
		return false, err
	}
	answer, err := r.Owners.Classify(ctx, ownership.Question{Model: k.Model, Keys: present, RowsSince: time.Now().Add(-reviewRowsAge)})
	if err != nil {
		return false, err
	}
	if err := r.drop(ctx, k, answer.Owned); err != nil { // as the sweep would have
		return false, err
	}
	left := models.KeySet{}
	left.AddTargets(models.TargetsOf(answer.InDoubt))
	gone := slices.DeleteFunc(page.Keys.Keys(), left.Has)
	return len(gone) > 0, r.Store.RemoveDoubts(ctx, page.ID, gone)
}

// DeleteDoubts deletes a model's keys in doubt: those that fit one of the selectors, or else all.
func (a *Activities) DeleteDoubts(ctx context.Context, model string, selectors []string) (result models.Settled, err error) {
	k := a.keepers[model]
	result.Keys, err = a.settleDoubts(ctx, model, selectors, func(keys []string) error {
		kept := a.Store.Board().Kept[model] // the list may be older than a word of the operator's, or the config's
		return a.drop(ctx, k, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return kept.Has(key) || !k.Fits(key) }))
	})
	result.Left = a.Store.Board().Doubts[model]
	return result, err
}

// KeepDoubts records that a model's keys in doubt are the application's. It selects as DeleteDoubts does.
func (a *Activities) KeepDoubts(ctx context.Context, model string, selectors []string) (result models.Settled, err error) {
	result.Keys, err = a.settleDoubts(ctx, model, selectors, func(keys []string) error {
		recorded, err := a.Store.Keep(ctx, model, keys)
		result.Unrecorded += len(keys) - recorded
		return err
	})
	result.Left = a.Store.Board().Doubts[model]
	return result, err
}

// settleDoubts hands the selected keys to settle, a page at a time, and takes them off the list.
func (a *Activities) settleDoubts(ctx context.Context, model string, selectors []string, settle func([]string) error) (count int, err error) {
	selects, err := doubtSelector(selectors)
	if err != nil {
		return 0, err
	}
	bySweep := map[string]int{} // two may list the same keys
	for after := uint64(0); ; {
		page, err := a.Store.NextDoubts(ctx, model, after)
		if err != nil || page.ID == 0 {
			return count, err
		}
		after = page.ID
		keys := slices.DeleteFunc(page.Keys.Keys(), func(key string) bool { return !selects(key) })
		if len(keys) == 0 {
			continue
		}
		if err := settle(keys); err != nil {
			return count, err
		}
		if err := a.Store.RemoveDoubts(ctx, page.ID, keys); err != nil {
			return count, err
		}
		bySweep[page.Job] += len(keys)
		count = max(count, bySweep[page.Job])
	}
}

// doubtSelector returns a test for keys that equal a selector, or match one that has a wildcard.
func doubtSelector(selectors []string) (func(key string) bool, error) {
	exact := models.KeySet{}
	for _, selector := range selectors {
		if selector == "" {
			return nil, models.Invalid(fmt.Sprintf("a key is empty; give keys, or patterns with one %s", models.Wildcard))
		}
		exact.Add(selector, "")
	}
	_, matches := patternMatcher(selectors)
	return func(key string) bool { return len(selectors) == 0 || exact.Has(key) || matches(key) }, nil
}
