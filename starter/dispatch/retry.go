package dispatch

import (
	"context"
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
	// lasting lets one model with a fault of its own wait for the budget at a time. However many such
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
	var err error
	if a.awaitTurn(ctx, r.batch.Len()) == nil {
		err = a.retry(ctx, r)
	} else if err = ctx.Err(); err == nil {
		err = a.rejoin(ctx, r)
	}
	if err != nil {
		return r.batch.Work
	}
	return nil
}

// awaitTurn returns nil once RetryModel may start. If the keys could share a workflow, it gives up
// when another model recovers: those that wait are many, and most likely had the same fault.
func (a retryApplier) awaitTurn(ctx context.Context, keys int) error {
	q, rs := a.q, &a.q.d.retries
	switch {
	case q.fault.isOwn():
		if err := rs.lasting.Acquire(ctx, 1); err != nil {
			return err
		}
		defer rs.lasting.Release(1)
	case q.steppedAside() && q.d.wouldBeQuick(q.id.model, keys):
		before := rs.recoveries.Load()
		var stop context.CancelFunc
		ctx, stop = until(ctx, func() bool { return rs.recoveries.Load() != before })
		defer stop()
	}
	return rs.budget.Spend(ctx)
}

// rejoin hands the keys to the next shared workflow, which shows whether the fault has ended.
func (a retryApplier) rejoin(ctx context.Context, r request) error {
	q, d := a.q, a.q.d
	q.fault.assumeEnded(5 * d.SlowRefresh)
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
