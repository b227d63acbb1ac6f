package dispatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// limiter returns what limits a model's keys now, or nil. The limit of the switch that was in force
// when they were read replaces the model's, until that switch ends.
func (d *Dispatcher) limiter(m *catalog.Model, limitedBy uint64) *rate.Limiter {
	id, limit := queueID{model: m.Name}, m.RateLimit
	if sw, inForce := d.State.Switches().Find(limitedBy); inForce {
		id = queueID{switchID: sw.ID}
		limit = sw.RateLimit
	}
	if limit == 0 {
		return nil
	}
	qs := &d.queues
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if qs.limiters[id] == nil {
		qs.limiters[id] = rate.NewLimiter(rate.Limit(limit), max(limit/4, 1))
	}
	return qs.limiters[id]
}

func (d *Dispatcher) withinRate(m *catalog.Model, limitedBy uint64, keys int) bool {
	limiter := d.limiter(m, limitedBy)
	return limiter == nil || limiter.AllowN(time.Now(), keys)
}

// rateQueue applies keys that are over their rate limit as the limit allows. That holds for deleting
// them too, since the misses would load the primary that the limit protects.
func (d *Dispatcher) rateQueue(m *catalog.Model, scope models.Scope) *modelQueue {
	id := queueID{purpose: forRate, model: m.Name, switchID: scope.LimitedBy}
	if isAggregate(m, scope) {
		id.purpose = forRateOfAggregate
	}
	return getQueue(d, id, func() *modelQueue {
		reason := "the rate limit of " + m.Name
		if id.switchID != 0 {
			reason += fmt.Sprintf(", set by switch %d", id.switchID)
		}
		q := d.newWorkflowQueue(id, reason)
		if id.purpose == forRateOfAggregate {
			q.first = forwarder{d, m}
		}
		q.first = rateLimited{d: d, model: m, limitedBy: id.switchID, next: q.first}
		q.delete = rateLimited{d: d, model: m, limitedBy: id.switchID, next: q.delete}
		q.retry = rateLimited{d: d, model: m, limitedBy: id.switchID, next: q.retry}
		return q
	})
}

// rateLimited gives another applier a quarter of a second's keys at a time.
type rateLimited struct {
	d         *Dispatcher
	model     *catalog.Model
	limitedBy uint64
	next      applier
}

func (a rateLimited) apply(ctx context.Context, r request) []models.Work {
	for rest := r.batch; len(rest.Work) > 0; {
		keys := rest.Len()
		if limiter := a.d.limiter(a.model, a.limitedBy); limiter != nil {
			keys = min(keys, limiter.Burst())
			if limiter.WaitN(ctx, keys) != nil {
				return rest.Work
			}
		}
		r.batch, rest = rest.Cut(keys)
		if left := a.next.apply(ctx, r); len(left) > 0 {
			return slices.Concat(left, rest.Work)
		}
	}
	return nil
}

// forwarder hands keys that have passed their rate limit to their model's aggregateQueue.
type forwarder struct {
	d     *Dispatcher
	model *catalog.Model
}

func (a forwarder) apply(ctx context.Context, r request) []models.Work {
	if a.d.aggregateQueue(a.model).add(ctx, r.changes(a.model.Name, r.batch.Work)) != nil {
		return r.batch.Work
	}
	return nil
}
