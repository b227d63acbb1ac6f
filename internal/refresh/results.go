package refresh

import (
	"context"
	"slices"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// results are an outcome, with some of the keys behind its counts.
type results struct {
	models.Outcome
	right   []string
	skipped []string
	also    []string // keys that were written besides the targets
	failed  []models.DeadLetter
}

const foreignCause = "the key held a value that unstale did not write, which was deleted; if the application caches rows at this key itself, the model wants strategy: invalidate; if it is other data, add the key to except"

func (res *results) count(key string, result cache.Result) {
	switch result {
	case cache.Published:
		res.Published++
		res.right = append(res.right, key)
	case cache.Superseded:
		res.Superseded++
	case cache.Skipped:
		res.Skipped++
		res.skipped = append(res.skipped, key)
	case cache.Foreign:
		res.fail(key, foreignCause)
	}
}

func (res *results) fail(key, cause string) {
	res.Add(models.Outcome{DeadLetters: 1, Cause: cause})
	res.failed = append(res.failed, models.DeadLetter{Key: key, Cause: cause})
}

// without returns the targets that have not failed.
func (res *results) without(targets models.Targets) models.Targets {
	if len(res.failed) == 0 {
		return targets
	}
	return slices.DeleteFunc(slices.Clone(targets), func(target models.Target) bool {
		return slices.ContainsFunc(res.failed, func(l models.DeadLetter) bool { return l.Key == target.Key })
	})
}

func (res *results) add(other results) {
	res.Add(other.Outcome)
	res.skipped = append(res.skipped, other.skipped...)
	res.right = append(res.right, other.right...)
	res.also = append(res.also, other.also...)
	res.failed = append(res.failed, other.failed...)
}

// recordDeadLetters records new dead letters, and closes those of keys that are right now.
func (r *Refresher) recordDeadLetters(ctx context.Context, model string, origin models.Origin, res results) error {
	if len(res.right) > 0 {
		if err := r.Store.ResolveLetters(ctx, model, res.right); err != nil {
			return err
		}
	}
	if len(res.failed) == 0 {
		return nil
	}
	for i := range res.failed {
		res.failed[i].Change = models.Origin{Tables: origin.Tables, From: origin.From, To: origin.To, Transactions: origin.Transactions}
		res.failed[i].WorkflowID = workflowOf(ctx)
	}
	r.Log.Error("keys were deleted and became dead letters", "model", model, "keys", len(res.failed), "cause", res.Cause, "workflow", workflowOf(ctx))
	return r.Store.AddLetters(ctx, model, res.failed)
}

// RecordUnloadable records a dead letter for each cached key whose value could not be loaded.
func (r *Refresher) RecordUnloadable(ctx context.Context, m *catalog.Model, findings []Finding) error {
	var res results
	for _, f := range findings {
		if f.LoadError != "" && f.Verdict != models.Absent {
			res.fail(f.Key, f.LoadError)
		}
	}
	return r.recordDeadLetters(ctx, m.Name, models.Origin{}, res)
}
