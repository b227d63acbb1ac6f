package starter

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/models"
)

// An outage is one run of the delete-only fallback: which changes it must delete the keys of, and
// which of those keys must be filled again afterwards.
type outage struct {
	// hold is as old as the oldest change that needed a workflow when the outage began.
	hold *hold
	// since says where the deletes start for each model.
	since   unfinished
	unswept unsweptModels

	mu sync.Mutex
	// refill is keys that were deleted, perhaps just after their workflow had filled them. That can
	// befall only those of the first batches, so the rest need not be kept.
	refill     models.Dirty
	refillSize int
}

// needsWorkflow selects the holds of changes that no workflow has finished yet.
func needsWorkflow(h *hold) bool { return h.blocks == checkpoint|freshness }

// needsWorkflowFor is needsWorkflow, for the changes that may concern one model.
func needsWorkflowFor(model string) func(*hold) bool {
	return func(h *hold) bool { return needsWorkflow(h) && blocksModel(model)(h) }
}

func (s *starter) beginOutage() *outage {
	// The place is read first, so that every batch before it is finished or among the holds.
	at := s.queue.place()
	holds := s.ledger.snapshot()
	read := ticket{at.number + 1, at.end}
	o := &outage{since: unfinished{}, refill: models.Dirty{}}
	for _, m := range s.Catalog {
		o.since[m.Name] = oldest(holds, needsWorkflowFor(m.Name)).older(read)
	}
	o.hold = s.ledger.hold(hold{ticket: o.since.oldest(), blocks: freshness, what: "Temporal to run workflows"})
	return o
}

func (s *starter) noteDeleted(o *outage, dirty models.Dirty) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for scope, keys := range dirty {
		if m := s.byName[scope.Model]; m != nil && m.FillsAbsent() && scope.Kind == models.Keys && o.refillSize < flightBytes {
			o.refillSize += o.refill.Merge(models.Dirty{scope: keys})
		}
	}
}

// endOutage queues the keys to fill again. Each model waits only for its own: those of an aggregate
// are not filled before its next run.
func (s *starter) endOutage(ctx context.Context, o *outage) {
	defer s.ledger.release(o.hold)
	refilled := map[string]bool{}
	for scope := range o.refill {
		refilled[scope.Model] = true
	}
	if len(refilled) == 0 {
		return
	}
	number, err := s.queue.addCommitted(ctx, o.refill, models.Origin{})
	if err != nil {
		return
	}
	for model := range refilled {
		h := s.ledger.hold(hold{ticket: o.since[model], blocks: freshness, model: model, what: "keys of " + model + " that were deleted while Temporal was out"})
		s.workers.Go(func() {
			s.ledger.await(ctx, number, needsWorkflowFor(model))
			s.ledger.release(h)
		})
	}
}

// unfinished has, for each model, the ticket of its oldest change that still needs a workflow. An
// aggregate or a rate limit can leave one model far behind, and the others' keys from then are right.
type unfinished map[string]ticket

func (u unfinished) oldest() ticket {
	t := none
	for _, since := range u {
		t = t.older(since)
	}
	return t
}

// removeOldest removes the models that are furthest behind.
func (u unfinished) removeOldest() {
	first := u.oldest()
	maps.DeleteFunc(u, func(_ string, since ticket) bool { return since.number == first.number })
}

// dropFinishedHits takes out of a transaction the models whose workflows had finished it. A
// model that is not in u keeps all its hits.
func (u unfinished) dropFinishedHits(tx *binlog.Transaction) {
	end := tx.End.Place()
	tx.Dirtied = slices.DeleteFunc(tx.Dirtied, func(dirtyKey models.DirtyKey) bool {
		since := u[dirtyKey.Scope.Model].from.Place()
		order := end.Compare(since) // a partial transaction's End is where it began
		return end.Server == since.Server && (order < 0 || order == 0 && !tx.Partial)
	})
}

// dropFinishedKeys is dropFinishedHits, for keys that went into the batch with that number.
func (u unfinished) dropFinishedKeys(dirty models.Dirty, number uint64) {
	maps.DeleteFunc(dirty, func(scope models.Scope, _ models.KeySet) bool { return number < u[scope.Model].number })
}
