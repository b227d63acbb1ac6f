package starter

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
)

const (
	// A batch is full at batchBytes of memory, which is about 50,000 short keys. No more start
	// while maxFlights are running or they hold flightBytes; the binlog is the buffer.
	batchBytes  = 3 << 20
	maxFlights  = 32
	flightBytes = 2 * batchBytes
	// burst is how many workflows may start at once after a quiet spell.
	burst = 5

	// While commits older than behindAge keep coming at lingerRate a lingerTick, a batch stays open
	// for up to lingerTime: the backlog goes faster in fewer workflows, and more keys collapse.
	behindAge  = 250 * time.Millisecond
	lingerTick = 10 * time.Millisecond
	lingerRate = 50
	lingerTime = 400 * time.Millisecond
)

// A batch is the changes that will share a workflow.
type batch struct {
	hold      *hold
	dirty     models.Dirty
	size      int
	hits      int
	origin    models.Origin
	seen      binlog.Mark
	logged    bool      // some of it came from the binlog, and may not be visible yet
	committed time.Time // of its oldest commit
	behind    bool
}

// The queue does what MySQL's group commit does: under the budget each transaction starts its own
// workflow at once, and over it those that arrive meanwhile share the next.
type queue struct {
	ledger *ledger
	budget *rate.Limiter // nil for unlimited
	launch func(*batch)

	mu                sync.Mutex
	open              *batch
	spare             models.Dirty // for the batch after a full one, which is likely to be as large
	flights, inFlight int          // batches, and their bytes
	end, seen, resume binlog.Mark
	schema            int64
	opened, room      pulse
}

func newQueue(l *ledger, budget config.Budget, launch func(*batch)) *queue {
	q := &queue{ledger: l, launch: launch, schema: time.Now().UnixNano()}
	if budget != config.Unlimited {
		q.budget = rate.NewLimiter(rate.Limit(budget), burst)
	}
	return q
}

func (q *queue) hasSlot() bool { return q.flights < maxFlights && q.inFlight < flightBytes }

func (q *queue) hasRoom() bool {
	if q.budget == nil {
		return q.hasSlot()
	}
	return q.open == nil || q.open.size < batchBytes
}

// addLogged adds a transaction from the binlog, and moves the position past it. It waits for room,
// and reports whether the reader is behind.
func (q *queue) addLogged(ctx context.Context, tx *binlog.Transaction) (behind bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if tx.Redefined {
		q.schema++
	}
	if len(tx.Dirtied) > 0 {
		if err := q.room.until(ctx, &q.mu, q.hasRoom); err != nil {
			return false, err
		}
		b, isNew := q.current()
		if b.committed.IsZero() {
			b.committed = tx.Time
		}
		if !tx.Partial {
			b.origin.Transactions++
		}
		b.size, b.hits, b.logged = b.size+b.dirty.Add(tx.Dirtied...), b.hits+len(tx.Dirtied), true
		age := time.Since(tx.Time)
		if tx.Time.Nanosecond() == 0 { // MariaDB logs whole seconds
			age -= time.Second
		}
		b.behind = tx.Partial || age > behindAge
		b.origin.AddTables(tx.Tables...)
		q.end, q.seen, behind = tx.End, tx.Seen, b.behind
		q.offer(isNew)
	}
	q.end, q.seen, q.resume = tx.End, tx.Seen, tx.Resume
	return behind, nil
}

// addCommitted adds keys whose commits are known to be visible, and returns their batch's number.
func (q *queue) addCommitted(ctx context.Context, dirty models.Dirty, origin models.Origin) (uint64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.room.until(ctx, &q.mu, q.hasRoom); err != nil {
		return 0, err
	}
	b, isNew := q.current()
	b.size += b.dirty.Merge(dirty)
	b.origin.Transactions += origin.Transactions
	b.origin.AddTables(origin.Tables...)
	number := b.hold.number
	q.offer(isNew)
	return number, nil
}

// nudge makes sure that another batch will start, if only an empty one.
func (q *queue) nudge() {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, isNew := q.current()
	q.offer(isNew)
}

func (q *queue) current() (b *batch, isNew bool) {
	if isNew = q.open == nil; isNew {
		h := hold{ticket: ticket{from: q.end}, blocks: checkpoint | freshness, what: "changes that wait for a workflow"}
		if q.open, q.spare = (&batch{hold: q.ledger.issue(h), dirty: q.spare}), nil; q.open.dirty == nil {
			q.open.dirty = models.Dirty{}
		}
	}
	return q.open, isNew
}

// offer starts a new batch at once if it may, and else leaves it to dispatch.
func (q *queue) offer(isNew bool) {
	switch {
	case isNew && (q.budget == nil || !q.open.behind && q.hasSlot() && q.budget.Allow()):
		q.seal()
	case isNew:
		q.opened.fire()
	}
}

func (q *queue) seal() {
	b := q.open
	b.seen, b.origin.Schema, b.origin.Server = q.seen, q.schema, q.seen.Place().Server
	if b.logged {
		b.origin.From, b.origin.To = b.hold.from.Place().String(), q.seen.Place().String()
	}
	maps.DeleteFunc(b.dirty, func(_ models.Scope, keys models.KeySet) bool { return len(keys) == 0 })
	if b.size >= batchBytes {
		q.spare = b.dirty.Like()
	}
	q.open, q.flights, q.inFlight = nil, q.flights+1, q.inFlight+b.size
	q.room.fire()
	q.launch(b)
}

// landed frees a batch's slot.
func (q *queue) landed(b *batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.flights, q.inFlight = q.flights-1, q.inFlight-b.size
	q.opened.fire()
	q.room.fire()
}

// dispatch starts the open batch whenever the budget and a slot allow.
func (q *queue) dispatch(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	unlocked := func(wait func() error) error {
		q.mu.Unlock()
		defer q.mu.Lock()
		return wait()
	}
	for q.opened.until(ctx, &q.mu, func() bool { return q.open != nil && q.hasSlot() }) == nil {
		b, start := q.open, time.Now()
		if unlocked(func() error { return q.spend(ctx) }) != nil {
			return
		}
		for last := -lingerRate; b.behind && b.size < batchBytes && b.hits >= last+lingerRate && time.Since(start) < lingerTime; {
			last = b.hits
			_ = unlocked(func() error { return sleep(ctx, lingerTick) })
		}
		q.seal()
	}
}

// spend takes one workflow from the budget.
func (q *queue) spend(ctx context.Context) error {
	if q.budget == nil {
		return nil
	}
	return q.budget.Wait(ctx)
}

// A place is how far the reader has come. All that lies before it is in batches up to number.
type place struct {
	number            uint64
	end, seen, resume binlog.Mark
	open              int // keys
}

func (q *queue) place() place {
	q.mu.Lock()
	defer q.mu.Unlock()
	p := place{number: q.ledger.latest(), end: q.end, seen: q.seen, resume: q.resume}
	if q.open != nil {
		p.open = q.open.dirty.Len()
	}
	return p
}

// origin is that of work which no one batch is behind.
func (q *queue) origin() models.Origin {
	q.mu.Lock()
	defer q.mu.Unlock()
	return models.Origin{Schema: q.schema, Server: q.seen.Place().Server}
}
