package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
		k := r.current(model)
		if k == nil {
			continue
		}
		if _, paused := r.Store.Board().Switches.Pausing(k.Model); paused {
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

func (r *DoubtReviewer) review(ctx context.Context, k *keeper, page models.DoubtPage) (settled bool, err error) {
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
func (a *Activities) DeleteDoubts(ctx context.Context, model string, selector models.DoubtSelector) (result models.Settled, err error) {
	k := a.keepers[model]
	result.Keys, err = a.settleDoubts(ctx, model, selector, func(keys []string) error {
		kept := a.Store.Board().Kept[model] // the list may be older than a word of the operator's, or the config's
		return a.drop(ctx, k, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return kept.Has(key) || !k.Fits(key) }))
	})
	result.Left = a.Store.Board().Doubts[model]
	return result, err
}

// KeepDoubts records that some or all of a model's keys in doubt are the application's.
func (a *Activities) KeepDoubts(ctx context.Context, model string, selector models.DoubtSelector) (result models.Settled, err error) {
	result.Keys, err = a.settleDoubts(ctx, model, selector, func(keys []string) error {
		recorded, err := a.Store.Keep(ctx, model, keys)
		result.Unrecorded += len(keys) - recorded
		return err
	})
	result.Left = a.Store.Board().Doubts[model]
	return result, err
}

// ReopenDoubts undoes KeepDoubts: some or all of the keys that were kept are in doubt again.
func (a *Activities) ReopenDoubts(ctx context.Context, model string, selector models.DoubtSelector) (result models.Settled, err error) {
	selects, err := selection(selector)
	if err != nil {
		return result, err
	}
	result.Keys, err = a.Store.Unkeep(ctx, model, selects)
	result.Left = a.Store.Board().Doubts[model]
	return result, err
}

// settleDoubts hands the selected keys to settle, a page at a time, and takes them off the list.
func (a *Activities) settleDoubts(ctx context.Context, model string, selector models.DoubtSelector, settle func([]string) error) (count int, err error) {
	selects, err := selection(selector)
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

// selection returns a selector's test.
func selection(selector models.DoubtSelector) (func(key string) bool, error) {
	for _, pattern := range selector.Patterns {
		if strings.Count(pattern, models.Wildcard) != 1 {
			return nil, models.Invalid(fmt.Sprintf("the pattern %.100q must have one %s, for any text", pattern, models.Wildcard))
		}
	}
	named := models.KeySetOf(selector.Keys)
	_, matches := patternMatcher(selector.Patterns)
	return func(key string) bool { return selector.All() || named.Has(key) || matches(key) }, nil
}
