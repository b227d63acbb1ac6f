package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// alertAttempts is the number of failures after which a batch is more than a hiccup.
const alertAttempts = 5

// Refresh makes a batch's keys right. It fails only for a passing fault. Keys with a permanent
// one are deleted, recorded as dead letters, and counted in the outcome.
func (a *Activities) Refresh(ctx context.Context, batch models.Batch) (models.Outcome, error) {
	defer heartbeat(ctx)()
	batch, refused, err := a.admit(ctx, batch)
	var outcome models.Outcome
	if err == nil {
		outcome, err = a.apply(ctx, batch, false)
	}
	outcome.Refused = refused
	if info := infoOf(ctx); err != nil && ctx.Err() == nil {
		a.Metrics.Retries.Inc()
		if attempts := info.Attempt + 1; attempts >= alertAttempts { // the local attempt came first
			a.Metrics.Alerts.Inc()
			if attempts%alertAttempts == 0 {
				a.Log.Error("a batch keeps failing, and will be retried", "workflow", info.WorkflowExecution.ID, "attempts", attempts, "error", err)
			}
		}
	}
	return outcome, err
}

// apply refreshes each model's keys apart from the others'. With fillAll, fill: cached is ignored.
func (a *Activities) apply(ctx context.Context, batch models.Batch, fillAll bool) (models.Outcome, error) {
	outcomes := make([]models.Outcome, len(batch.Work))
	var group errgroup.Group
	group.SetLimit(32)
	for i, work := range batch.Work {
		group.Go(func() (err error) {
			if outcomes[i], err = a.applyWork(ctx, batch, work, fillAll); err != nil {
				return fmt.Errorf("%s: %w", work.Model, err)
			}
			a.Metrics.Outcome(work.Model, outcomes[i])
			return nil
		})
	}
	err := group.Wait()
	var total models.Outcome
	for _, outcome := range outcomes {
		total.Add(outcome)
	}
	return total, err
}

func (a *Activities) applyWork(ctx context.Context, batch models.Batch, work models.Work, fillAll bool) (models.Outcome, error) {
	k := a.current(work.Model)
	trusted := k != nil && k.Fingerprint() == work.Fingerprint && work.Kind == models.Keys
	if trusted && k.Fills() {
		var err error
		if trusted, err = a.MySQL.Expect(ctx, batch.Origin); err != nil {
			return models.Outcome{}, err
		}
	}
	if !trusted { // when in doubt, delete
		return models.Outcome{Deleted: len(work.Targets)}, a.discard(ctx, work)
	}
	switched, _ := a.Store.Snapshot().Switches.Policy(k.Name, k.MainTable, nil)
	o := options{ttl: cmp.Or(work.TTL, switched.TTL, k.TTL).Std(), again: batch.Again}
	o.onlyCached = k.Fill == "cached" && !fillAll || work.Size == models.Bulk
	refresh := a.refreshPart
	if work.Size == models.Large && !o.onlyCached && k.Strategy != catalog.Invalidate {
		refresh = a.refreshSparingly
	}

	if len(work.Targets) >= models.BulkKeys { // with fewer, hardly any share a slot
		work.Targets = cache.BySlot(a.Cache, work.Targets, func(t models.Target) string { return t.Key })
	}
	var mu sync.Mutex
	var total tally
	var reached int
	err := k.inStrides(ctx, len(work.Targets), func(from, to int) error {
		t, err := refresh(ctx, k, work.Targets[from:to], o)
		if a.Store.Snapshot().DeadLetters[k.Name] == 0 {
			t.right = nil // there is none for them to close
		}
		t.skipped = nil
		mu.Lock()
		defer mu.Unlock()
		total.add(t)
		reached = max(reached, to)
		return err
	})
	if err != nil {
		if k.Fills() { // every attempt may stop at the same slow keys, and the rest must not stay stale meanwhile
			_ = a.drop(ctx, k, work.Targets[reached:].Keys())
		}
		return total.Outcome, err
	}
	a.recent.note(k.Name, work.Targets)
	return total.Outcome, a.file(ctx, k, batch.Origin, total)
}

// inStrides calls do for consecutive parts of n keys, a few at a time.
func (k *keeper) inStrides(ctx context.Context, n int, do func(from, to int) error) error {
	group, failed := errgroup.WithContext(ctx)
	err := k.deal(failed, group, n, do)
	return cmp.Or(group.Wait(), err)
}

func (k *keeper) deal(ctx context.Context, group *errgroup.Group, n int, do func(from, to int) error) error {
	if n >= models.BulkKeys {
		if err := k.bulk.Acquire(ctx, 1); err != nil {
			return err
		}
		defer k.bulk.Release(1)
	}
	for from := 0; from < n; {
		if err := k.turns.Acquire(ctx, 1); err != nil {
			return err
		}
		start, end := from, min(from+k.stride(), n)
		group.Go(func() error {
			defer k.turns.Release(1)
			return do(start, end)
		})
		from = end
	}
	return nil
}

func (a *Activities) refreshPart(ctx context.Context, k *keeper, targets models.Targets, o options) (total tally, err error) {
	err = mysql.Bisect(a.MySQL, targets, func(part models.Targets) error {
		t, err := k.refresh(ctx, total.without(part), o)
		if err != nil { // the rest is tried again, but a foreign value is gone by now, and would not be noticed twice
			t = tally{Outcome: models.Outcome{DeadLetters: t.DeadLetters, Cause: t.Cause}, failed: t.failed}
		}
		total.add(t)
		return err
	}, func(part models.Targets, cause error) error {
		for _, target := range total.without(part) {
			total.fail(target.Key, cause.Error())
		}
		_, err := a.Cache.Delete(ctx, part.Keys())
		return err
	})
	if cache.IsFull(err) { // no claim could shorten their lives, but deleting still works
		_, deleteErr := a.Cache.Delete(ctx, targets.Keys())
		err = errors.Join(err, deleteErr)
	}
	if err != nil {
		return total, err
	}
	return total, a.Cache.Broadcast(ctx, append(targets.Keys(), total.also...))
}

// A tally is an outcome, with some of the keys behind its counts.
type tally struct {
	models.Outcome
	right   []string
	skipped []string
	also    []string // keys that were written besides the targets
	failed  []models.DeadLetter
}

const foreignCause = "the key held a value that unstale did not write, which was deleted; if the application caches rows at this key itself, the model wants strategy: invalidate; if it is other data, add the key to except"

func (t *tally) count(key string, result cache.Result) {
	switch result {
	case cache.Published:
		t.Published++
		t.right = append(t.right, key)
	case cache.Superseded:
		t.Superseded++
	case cache.Skipped:
		t.Skipped++
		t.skipped = append(t.skipped, key)
	case cache.Foreign:
		t.fail(key, foreignCause)
	}
}

func (t *tally) fail(key, cause string) {
	t.Add(models.Outcome{DeadLetters: 1, Cause: cause})
	t.failed = append(t.failed, models.DeadLetter{Key: key, Cause: cause})
}

// without returns the targets that have not failed.
func (t *tally) without(targets models.Targets) models.Targets {
	if len(t.failed) == 0 {
		return targets
	}
	return slices.DeleteFunc(slices.Clone(targets), func(target models.Target) bool {
		return slices.ContainsFunc(t.failed, func(l models.DeadLetter) bool { return l.Key == target.Key })
	})
}

func (t *tally) add(other tally) {
	t.Add(other.Outcome)
	t.skipped = append(t.skipped, other.skipped...)
	t.right, t.also, t.failed = append(t.right, other.right...), append(t.also, other.also...), append(t.failed, other.failed...)
}

// file records new dead letters, and closes those of keys that are right now.
func (a *Activities) file(ctx context.Context, k *keeper, origin models.Origin, t tally) error {
	if len(t.right) > 0 {
		if err := a.Store.ResolveLetters(ctx, k.Name, t.right); err != nil {
			return err
		}
	}
	if len(t.failed) == 0 {
		return nil
	}
	workflow := infoOf(ctx).WorkflowExecution.ID
	for i := range t.failed {
		t.failed[i].Change, t.failed[i].WorkflowID = models.Origin{Tables: origin.Tables, From: origin.From, To: origin.To, Transactions: origin.Transactions}, workflow
	}
	a.Log.Error("keys were deleted and became dead letters", "model", k.Name, "keys", len(t.failed), "cause", t.Cause, "workflow", workflow)
	return a.Store.AddLetters(ctx, k.Name, t.failed)
}
