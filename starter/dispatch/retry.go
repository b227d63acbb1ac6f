package dispatch

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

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
	// recoveries counts the faults that a retry has ended.
	recoveries atomic.Int64
}

// awaitTurn reports whether a model may start RetryModel. It gives up once another model has
// recovered: those that wait are many, and most likely had the same fault.
func (rs *retries) awaitTurn(ctx context.Context) bool {
	before := rs.recoveries.Load()
	waiting, stop := until(ctx, func() bool { return rs.recoveries.Load() != before })
	defer stop()
	return rs.budget.Spend(waiting) == nil
}

// retryApplier runs RetryModel, which tries until it succeeds.
type retryApplier struct {
	d     *Dispatcher
	id    queueID
	fault *faultState
}

func (a retryApplier) apply(ctx context.Context, r request) []models.Work {
	model := a.id.model
	if !a.d.retries.awaitTurn(ctx) {
		if ctx.Err() == nil {
			r.report(model, nil) // its next workflow shows whether that is so
		}
		return r.batch.Work
	}
	in := models.Retry{Cause: a.fault.lastCause(), Batch: r.batch}
	applied, err := a.d.Workflows.Retry(ctx, a.id.workflowName(), in, func(workflow string, fault *models.Fault) {
		if fault != nil {
			r.report(model, fault)
		} else {
			a.fault.retryingIn(workflow)
		}
	})
	if err != nil {
		return r.batch.Work
	}
	if took := applied.LongestLoad.Std(); took > a.d.SlowRefresh { // its next keys would hold up a shared workflow again
		a.fault.stillSlow(fmt.Sprintf("loading its keys takes %s, which is over limits.slow_refresh", took.Round(100*time.Millisecond)))
	} else if a.fault.current() != nil {
		r.report(model, nil)
		a.d.retries.recoveries.Add(1)
	}
	if a.d.followUp(ctx, r.batch, r) != nil {
		return r.batch.Work
	}
	return nil
}
