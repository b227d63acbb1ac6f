package starter

import (
	"context"
	"sync"

	"github.com/unstale/unstale/models"
)

// The airspace keeps each key in one running batch at a time. Otherwise each batch would void the
// claim of the one before, and a key under constant writes might never be published.
type airspace struct {
	// claims reports whether a model's batches can get in each other's way. Deletes cannot.
	claims func(model string) bool

	mu      sync.Mutex
	running map[*models.Dirty]struct{}
	// held keys wait for the batch that has them. The next batch to enter after that takes them,
	// with the ticket of their oldest change.
	held    models.Dirty
	tickets map[heldKey]*ticket
	hold    *hold
	left    pulse
}

type heldKey struct{ model, key string }

// maxHeld bounds the held keys, past which batches wait whole.
const maxHeld = 100_000

// enter adds a batch's keys to those running, and returns the ticket of the oldest. It holds back
// those that are running already or, if the batch must stay whole, waits for them.
func (a *airspace) enter(ctx context.Context, l *ledger, dirty *models.Dirty, h *hold, whole bool) (ticket, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running == nil {
		a.running, a.held, a.tickets = map[*models.Dirty]struct{}{}, models.Dirty{}, map[heldKey]*ticket{}
	}
	unobstructed := func() bool {
		free := true
		a.eachRunning(*dirty, func(models.Scope, string) { free = false })
		return free
	}
	if err := a.left.until(ctx, &a.mu, func() bool { return !whole && len(a.tickets) < maxHeld || unobstructed() }); err != nil {
		return ticket{}, err
	}

	own := h.ticket
	a.eachRunning(*dirty, func(scope models.Scope, key string) {
		a.held.In(scope).Take(key, (*dirty)[scope])
		delete((*dirty)[scope], key)
		if id := (heldKey{scope.Model, key}); a.tickets[id] == nil || a.tickets[id].number > own.number {
			a.tickets[id] = &own
		}
	})
	taken, waiting := a.takeHeld(*dirty, own)
	keys := dirty.Len()
	l.amend(h, func(h *hold) {
		h.ticket, h.keys = taken, keys
		for scope := range *dirty {
			if scope.Model != h.model { // one model's batch has taken another's held keys
				h.model = ""
			}
		}
	})
	previous := a.hold
	if a.hold = nil; len(a.tickets) > 0 {
		a.hold = l.hold(hold{ticket: waiting, blocks: checkpoint | freshness, keys: len(a.tickets), what: "keys that wait for their last workflow"})
	}
	l.release(previous)
	a.running[dirty] = struct{}{}
	return taken, nil
}

// takeHeld moves to dirty the held keys that are free. It returns the oldest ticket of dirty's
// keys, and of those still held.
func (a *airspace) takeHeld(dirty models.Dirty, own ticket) (taken, waiting ticket) {
	busy := a.stillRunning()
	for scope, keys := range a.held {
		for key := range keys {
			if !busy[heldKey{scope.Model, key}] {
				dirty.In(scope).Take(key, keys)
				delete(keys, key)
			}
		}
	}
	taken, waiting = own, none
	for id, t := range a.tickets {
		if busy[id] {
			waiting = waiting.older(*t)
		} else {
			taken = taken.older(*t)
			delete(a.tickets, id)
		}
	}
	if len(a.tickets) == 0 { // a map never shrinks, and ranging over a large empty one is slow
		a.held, a.tickets = models.Dirty{}, map[heldKey]*ticket{}
	}
	return taken, waiting
}

func (a *airspace) stillRunning() map[heldKey]bool {
	busy := map[heldKey]bool{}
	a.eachRunning(a.held, func(scope models.Scope, key string) { busy[heldKey{scope.Model, key}] = true })
	return busy
}

// eachRunning visits the keys of dirty that are running. visit may delete them from dirty.
func (a *airspace) eachRunning(dirty models.Dirty, visit func(models.Scope, string)) {
	for scope, keys := range dirty {
		if !a.claims(scope.Model) {
			continue
		}
		for running := range a.running {
			for other, busy := range *running {
				if other.Model != scope.Model {
					continue
				}
				fewer, more := keys, busy
				if len(busy) < len(keys) {
					fewer, more = busy, keys
				}
				for key := range fewer {
					if _, both := more[key]; both {
						visit(scope, key)
					}
				}
			}
		}
	}
}

// leave ends a batch's run, and reports whether any key that was held for it needs another batch.
func (a *airspace) leave(dirty *models.Dirty) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.running, dirty)
	a.left.fire()
	return len(a.stillRunning()) < len(a.tickets)
}
