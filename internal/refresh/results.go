package refresh

import (
	"context"
	"slices"
	"time"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/wait"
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
func (r *Refresher) recordDeadLetters(ctx context.Context, model string, origin models.Origin, res results) (err error) {
	if len(res.right) > 0 {
		err = r.Store.ResolveLetters(ctx, model, res.right)
	}
	if err == nil && len(res.failed) > 0 {
		err = r.addLetters(ctx, model, origin, res.failed)
	}
	if err != nil {
		r.recordForeignLater(ctx, model, origin, res.failed)
	}
	return err
}

func (r *Refresher) addLetters(ctx context.Context, model string, origin models.Origin, letters []models.DeadLetter) error {
	for i := range letters {
		letters[i].Change = models.Origin{Tables: origin.Tables, From: origin.From, To: origin.To, Transactions: origin.Transactions}
		letters[i].WorkflowID = workflowOf(ctx)
	}
	if err := r.Store.AddLetters(ctx, model, letters); err != nil {
		return err
	}
	r.Log.Error("keys were deleted and became dead letters", "model", model, "keys", len(letters), "cause", letters[0].Cause, "workflow", workflowOf(ctx))
	return nil
}

// recordForeignFor is how long the state may be away before a foreign value's letter is only logged.
const recordForeignFor = 5 * time.Minute

// recordForeignLater records the letters of foreign values in the background, even if ctx has ended.
// A retry would meet any other fault again, but such a value is gone.
func (r *Refresher) recordForeignLater(ctx context.Context, model string, origin models.Origin, failed []models.DeadLetter) {
	letters := slices.DeleteFunc(slices.Clone(failed), func(l models.DeadLetter) bool { return l.Cause != foreignCause })
	if len(letters) == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordForeignFor)
		defer cancel()
		var err error
		for range wait.Backoff(ctx, 100*time.Millisecond, 10*time.Second) {
			if err = r.addLetters(ctx, model, origin, letters); err == nil {
				return
			}
		}
		r.Log.Error("keys were deleted, and their dead letters could not be recorded", "model", model, "keys", len(letters), "first", letters[0].Key, "cause", foreignCause, "error", err)
	}()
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
