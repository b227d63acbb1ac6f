package starter

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/binlog"
)

// A ticket says how old some work is: the number of its batch, and the place in the log before it.
// Zero is older than everything.
type ticket struct {
	number uint64
	from   binlog.Mark
}

func (t ticket) older(o ticket) ticket {
	if o.number < t.number {
		return o
	}
	return t
}

// blocks is what unfinished work holds back.
type blocks uint8

const (
	checkpoint blocks = 1 << iota // a crash now would lose it
	freshness                     // the cache is not right without it
)

// A hold is unfinished work. Whoever hands work on takes the new hold before releasing the old.
type hold struct {
	ticket
	blocks blocks
	model  string // or empty, for any
	what   string
	keys   int
	slow   bool // not worth waiting for at shutdown
}

// The ledger lists all unfinished work.
type ledger struct {
	mu      sync.Mutex
	issued  uint64
	holds   map[*hold]struct{}
	changed pulse
}

func (l *ledger) hold(h hold) *hold {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(h)
}

// issue is hold, under the next number.
func (l *ledger) issue(h hold) *hold {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.issued++
	h.number = l.issued
	return l.add(h)
}

func (l *ledger) add(h hold) *hold {
	if l.holds == nil {
		l.holds = map[*hold]struct{}{}
	}
	l.holds[&h] = struct{}{}
	return &h
}

func (l *ledger) amend(h *hold, change func(*hold)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(h)
}

func (l *ledger) release(h *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.holds, h)
	l.changed.fire()
}

// latest is the number of the newest batch.
func (l *ledger) latest() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.issued
}

func (l *ledger) snapshot() []hold {
	l.mu.Lock()
	defer l.mu.Unlock()
	holds := make([]hold, 0, len(l.holds))
	for h := range l.holds {
		holds = append(holds, *h)
	}
	return holds
}

// none is the ticket of no work, younger than any.
var none = ticket{number: math.MaxUint64}

func oldest(holds []hold, counts func(*hold) bool) ticket {
	t := none
	for i := range holds {
		if counts(&holds[i]) {
			t = t.older(holds[i].ticket)
		}
	}
	return t
}

func (l *ledger) oldest(counts func(*hold) bool) ticket { return oldest(l.snapshot(), counts) }

func blocksCheckpoint(h *hold) bool { return h.blocks&checkpoint != 0 }

// blocksModel selects the holds that keep a model or, given none, any model from being fresh.
func blocksModel(model string) func(*hold) bool {
	return func(h *hold) bool {
		return h.blocks&freshness != 0 && (model == "" || h.model == "" || h.model == model)
	}
}

// await waits for the holds up to a number that count. If ctx ends first, it says what they are.
func (l *ledger) await(ctx context.Context, number uint64, counts func(*hold) bool) (left []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.changed.until(ctx, &l.mu, func() bool {
		left = left[:0]
		for h := range l.holds {
			if h.number <= number && counts(h) {
				left = append(left, h.what)
			}
		}
		return len(left) == 0
	})
	slices.Sort(left)
	left = slices.Compact(left)
	return left[:min(len(left), 10)]
}
