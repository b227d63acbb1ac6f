package activities

import (
	"context"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// HandlePage does a job's work on a page of keys, no faster than its rate.
func (a *Activities) HandlePage(ctx context.Context, page models.PageWork) (progress models.Progress, err error) {
	defer heartbeat(ctx)()
	ctx = withWorkflow(ctx)
	progress.Keys = page.Batch.Len()
	if page.Batch, progress.Refused, err = a.Admit(ctx, page.Batch); err != nil || len(page.Batch.Work) == 0 {
		return progress, err
	}
	// A sweep's cause may be a failover or DDL that this worker has not met yet.
	if k := a.Current(page.Batch.Work[0].Model); page.Kind == models.SweepJob && k != nil && k.Fills() {
		if _, err := a.MySQL.Locate(ctx); err != nil {
			return progress, err
		}
		a.MySQL.Forget()
	}
	if page.Kind == models.ReconcileJob {
		err = a.reconcile(ctx, page, &progress)
	} else {
		err = paced(ctx, page, func(work models.Work) error { return a.handle(ctx, page, work, &progress) })
	}
	return progress, refusal(err, models.Progress{Keys: progress.Published + progress.Deleted, Outcome: progress.Outcome})
}

// paced works through a page in twenty small steps a second, which leaves Redis and MySQL free for
// live changes in between.
func paced(ctx context.Context, page models.PageWork, do func(models.Work) error) error {
	start, done := time.Now(), 0
	for _, part := range page.Batch.Split(max(page.Rate/20, 1)) {
		for _, work := range part.Work {
			if err := do(work); err != nil {
				return err
			}
		}
		done += part.Len()
		if err := wait.Sleep(ctx, time.Duration(done)*time.Second/time.Duration(page.Rate)-time.Since(start)); err != nil {
			return err
		}
	}
	return nil
}

func (a *Activities) handle(ctx context.Context, page models.PageWork, work models.Work, progress *models.Progress) (err error) {
	k, keys := a.Current(work.Model), work.Targets.Keys()
	known := k != nil && k.Fingerprint() == work.Fingerprint
	batch := models.Batch{Work: []models.Work{work}, Again: true}
	var outcome models.Outcome
	switch {
	case work.Kind == models.Whole:
		if progress.Sweeps = append(progress.Sweeps, work.Model+": "+keys[0]); !page.DryRun {
			err = a.Store.RequestSweeps(ctx, store.SweepOf(work.Model, "a replay met this: "+keys[0]))
		}
	case page.DryRun:
		for _, key := range keys {
			progress.Sample(models.Finding{Key: key})
		}
	case page.Kind == models.PurgeJob, page.Kind == models.SweepJob && (!known || !k.Fills()):
		outcome.Deleted, err = len(keys), a.Delete(ctx, batch)
	case page.Kind == models.SweepJob:
		outcome, err = a.sweep(ctx, k, keys, progress)
	case page.Kind == models.RecomputeJob && page.Phase == mysqlPhase && known: // the others have just been done
		if keys, err = a.Cache.Absent(ctx, keys); err == nil {
			outcome, err = a.Apply(ctx, refresh.Sparingly(refresh.BatchOf(k, keys)))
		}
	case page.Kind == models.BackfillJob:
		outcome, err = a.backfill(ctx, batch, page.Evict)
	case page.Kind == models.RetryJob:
		outcome, err = a.Fill(ctx, batch)
	case page.Phase == keysPhase: // a few keys, each of them asked for
		outcome, err = a.Apply(ctx, batch)
	default:
		outcome, err = a.Apply(ctx, refresh.Sparingly(batch))
	}
	progress.Outcome.Add(outcome)
	return err
}

// sweep repairs whatever is not known to be right, without a second look.
func (a *Activities) sweep(ctx context.Context, k *catalog.Model, keys []string, progress *models.Progress) (models.Outcome, error) {
	findings, err := a.Examine(ctx, k, keys, false)
	if err != nil {
		return models.Outcome{}, err
	}
	if err := a.RecordUnloadable(ctx, k, findings); err != nil {
		return models.Outcome{}, err
	}
	// A key that was scanned, and reads as absent, is gone by now or of another type: deleting suits both.
	for i, f := range findings {
		if f.Verdict == models.Absent {
			findings[i].Verdict = models.Unverified
		} else if f.Verdict.Wrong() {
			a.report(k, f, progress)
		}
	}
	return a.Repair(ctx, k, slices.DeleteFunc(findings, func(f refresh.Finding) bool { return f.Verdict == models.Fresh }))
}
