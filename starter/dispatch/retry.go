package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/batcher"
)

// retriesPerSecond bounds the starts of RetryModel. A fault of Redis or Temporal makes every model
// stuck at once, and a workflow for each would overload Temporal and so keep them stuck.
const retriesPerSecond = 10

// retries is what the retry appliers of all models share.
type retries struct {
	// budget is apart from that of other workflows, so that stuck models take nothing from healthy ones.
	budget *batcher.Budget
	// lasting lets one model with a lasting fault wait for the budget at a time. However many such
	// models need a workflow each round, they delay a new fault's by one turn.
	lasting *semaphore.Weighted
	// recoveries counts the faults that a retry has ended.
	recoveries atomic.Int64
}

func (rs *retries) init() {
	rs.budget = batcher.NewBudget(retriesPerSecond)
	rs.lasting = semaphore.NewWeighted(1)
}

// retryApplier runs RetryModel, which tries until it succeeds.
type retryApplier struct{ q *modelQueue }

func (a retryApplier) apply(ctx context.Context, r request) []models.Work {
	err := a.awaitTurn(ctx, r.batch.Len())
	switch {
	case err == nil:
		err = a.retry(ctx, r)
	case errors.Is(err, errOtherRecovered):
		err = a.tryShared(ctx, r)
	}
	if err != nil {
		return r.batch.Work
	}
	return nil
}

var errOtherRecovered = errors.New("another model has recovered")

// awaitTurn returns nil once RetryModel may start. If the keys could share a workflow, it may return
// errOtherRecovered first: those that wait are many, and most likely had the same fault.
func (a retryApplier) awaitTurn(ctx context.Context, keys int) error {
	q, rs := a.q, &a.q.d.retries
	waiting := ctx
	switch {
	case q.fault.isLasting():
		if err := rs.lasting.Acquire(ctx, 1); err != nil {
			return err
		}
		defer rs.lasting.Release(1)
	case q.sharesWhenWell() && q.d.wouldBeQuick(q.id.model, keys):
		before := rs.recoveries.Load()
		var stop context.CancelFunc
		waiting, stop = until(ctx, func() bool { return rs.recoveries.Load() != before && !q.isOnDownShard() })
		defer stop()
	}
	if rs.budget.Spend(waiting) != nil {
		return cmp.Or(ctx.Err(), errOtherRecovered)
	}
	return nil
}

// tryShared hands the keys to the next shared workflow, which shows whether the fault has ended.
func (a retryApplier) tryShared(ctx context.Context, r request) error {
	q, d := a.q, a.q.d
	timeToFail := 5 * d.SlowRefresh // that workflow's limit, with room for the waits before it
	q.fault.assumeEnded(timeToFail)
	_, err := d.Batcher.Resubmit(ctx, q.id.model, r.changes(q.id.model, r.batch.Work))
	return err
}

func (a retryApplier) retry(ctx context.Context, r request) error {
	q, d := a.q, a.q.d
	in := models.Retry{Cause: q.fault.lastCause(), Batch: r.batch}
	applied, err := d.Workflows.Retry(ctx, q.id.workflowName(), in, func(workflow string, fault *models.Fault) {
		if fault != nil {
			q.fault.set(fault)
		} else {
			q.fault.retryingIn(workflow)
		}
	})
	if err != nil {
		return err
	}
	if took := applied.LongestLoad.Std(); took > d.SlowRefresh { // its next keys would hold up a shared workflow again
		q.fault.stillSlow(fmt.Sprintf("loading its keys takes %s, which is over limits.slow_refresh", took.Round(100*time.Millisecond)))
	} else if q.fault.current() != nil {
		q.fault.set(nil)
		d.retries.recoveries.Add(1)
	}
	return d.followUp(ctx, r.batch, r)
}
