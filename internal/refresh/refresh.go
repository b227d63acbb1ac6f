package refresh

import (
	"context"
	"fmt"

	"github.com/unstale/unstale/models"
)

// Refresh makes a batch's keys right. Keys with a permanent fault are deleted, recorded as dead
// letters, and counted in the outcome.
//
// Without a Limit, it fails on a passing fault, and deletes the keys that it did not reach. With one,
// it tries each Work once, and returns the keys that failed or ran out of time as Unfinished, without
// deleting them. It then fails only if ctx ends.
func (r *Refresher) Refresh(ctx context.Context, batch models.Batch) (models.Applied, error) {
	if batch.Limit != (models.TimeLimit{}) {
		return r.refreshWithinLimit(ctx, batch)
	}
	applied, err := r.admitAndApply(ctx, batch, mode{})
	return models.Applied{Outcome: applied.Outcome}, err
}

// Retry is Refresh without a limit, for a stuck model. Its loads are among those of troubled models,
// which share half of the connections to MySQL. It reports the longest time that one chunk took.
func (r *Refresher) Retry(ctx context.Context, batch models.Batch) (models.Applied, error) {
	return r.admitAndApply(ctx, batch, mode{retry: true})
}

// Apply is Refresh without a limit, for keys that are known to be their models' own.
func (r *Refresher) Apply(ctx context.Context, batch models.Batch) (models.Outcome, error) {
	applied, err := r.apply(ctx, batch, mode{})
	return applied.Outcome, err
}

// Fill is Apply, and fills absent keys even under fill: cached.
func (r *Refresher) Fill(ctx context.Context, batch models.Batch) (models.Outcome, error) {
	applied, err := r.apply(ctx, batch, mode{fillAbsent: true})
	return applied.Outcome, err
}

// A mode is how a batch is refreshed.
type mode struct {
	fillAbsent     bool // even under fill: cached
	retry          bool // the model is stuck
	keepUnfinished bool // see options
}

func (r *Refresher) admitAndApply(ctx context.Context, batch models.Batch, how mode) (applied models.Applied, err error) {
	batch, refused, err := r.Admit(ctx, batch)
	if err == nil {
		applied, err = r.apply(ctx, batch, how)
	}
	applied.Refused = refused
	return applied, err
}

func (r *Refresher) apply(ctx context.Context, batch models.Batch, how mode) (models.Applied, error) {
	return eachWork(ctx, batch, func(work models.Work) (models.Applied, error) {
		a := r.newAttempt(batch, work, how)
		err := a.run(ctx, work)
		done := a.take()
		if err == nil {
			err = r.recordDeadLetters(ctx, work.Model, batch.Origin, done.results)
		} else {
			r.recordForeignLater(ctx, work.Model, batch.Origin, done.failed)
		}
		applied := models.Applied{Outcome: done.Outcome, LongestLoad: models.Duration(done.longest)}
		if err != nil {
			return applied, fmt.Errorf("%s: %w", work.Model, err)
		}
		r.Metrics.Outcome(work.Model, done.Outcome)
		return applied, nil
	})
}
