package refresh

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/mysql"
)

// longQuery is how long a query may keep a connection before its model counts as troubled.
const longQuery = time.Second

// connections divides those to MySQL, so that queries that hang leave some for the others. The loads
// of all troubled models share half of them, and the other queries of one table get half of the rest.
type connections struct {
	total    func() int
	troubled slots
}

func newConnections(total func() int) *connections {
	return &connections{total: total, troubled: slots{limit: func() int { return max(total()/2, 1) }}}
}

// tableSlots are for the queries of one main table. One that runs long moves to the troubled models'
// slots, so that the table's healthy models go on.
type tableSlots struct {
	slots
	moved atomic.Int32
}

// newTableSlots gives a table at least as many as one model may use, unless that would leave no
// connection for other tables.
func (c *connections) newTableSlots() *tableSlots {
	t := &tableSlots{}
	t.limit = func() int {
		rest := c.total() - int(c.troubled.taken.Load())
		if rest <= 1 && t.moved.Load() == 0 { // nothing speaks against this table
			return 1
		}
		return min(max(rest/2, slotsPerModel), rest-1)
	}
	c.troubled.dependents = append(c.troubled.dependents, &t.slots)
	return t
}

// A modelHealth tells whether a model is troubled: while one of its queries runs long, and from when
// such a query fails, or any is canceled, until one succeeds. A query that fails soon has cost the others
// nothing, and a fault of Redis says nothing of MySQL.
type modelHealth struct {
	longQueries atomic.Int32
	failed      atomic.Bool
}

func (h *modelHealth) troubled() bool { return h.longQueries.Load() > 0 || h.failed.Load() }

// A chunkGate is the mysql.Gate of one chunk's queries.
type chunkGate struct {
	model *modelRefresher
	// shared says that the chunk has one of the troubled models' slots, and so needs none of its table's.
	shared bool
}

// Enter implements mysql.Gate.
func (g chunkGate) Enter(ctx context.Context) (mysql.Turn, error) {
	t := &turn{model: g.model}
	if g.shared {
		return t, nil
	}
	t.table = g.model.tableSlots
	return t, t.table.acquire(ctx)
}

// A turn is one query's.
type turn struct {
	model *modelRefresher
	table *tableSlots // nil if its chunk has a shared slot
	timer *time.Timer // nil until it has a connection

	mu          sync.Mutex
	long, ended bool
}

// Connected implements mysql.Turn. The wait for a connection does not count, since others cause it.
func (t *turn) Connected() { t.timer = time.AfterFunc(longQuery, t.markLong) }

func (t *turn) markLong() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return
	}
	t.long = true
	t.model.health.longQueries.Add(1)
	if t.table != nil {
		t.model.connections.troubled.taken.Add(1) // even over the limit: it has its connection already
		t.table.moved.Add(1)
		t.table.release()
	}
}

// Leave implements mysql.Turn.
func (t *turn) Leave(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	if t.timer != nil {
		t.timer.Stop()
		if err == nil || t.long || errors.Is(err, context.Canceled) {
			t.model.health.failed.Store(err != nil)
		}
	}
	if t.long {
		t.model.health.longQueries.Add(-1)
	}
	switch {
	case t.table == nil:
	case t.long:
		t.table.moved.Add(-1)
		t.model.connections.troubled.release()
	default:
		t.table.release()
	}
}

// slots is a semaphore whose limit may change. The first to wait is served first.
type slots struct {
	limit func() int
	taken atomic.Int32
	// dependents are the semaphores whose limits may rise when one of these slots is freed.
	dependents []*slots

	mu      sync.Mutex
	waiting []chan struct{}
}

func (s *slots) acquire(ctx context.Context) error {
	granted := make(chan struct{})
	s.mu.Lock()
	s.waiting = append(s.waiting, granted)
	s.grant()
	s.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	if !s.stopWaiting(granted) {
		s.release()
	}
	return ctx.Err()
}

// stopWaiting reports false if the waiter has been granted its slot already.
func (s *slots) stopWaiting(granted chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.waiting, granted)
	if i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	return i >= 0
}

func (s *slots) release() {
	s.taken.Add(-1)
	s.wake()
	for _, dependent := range s.dependents {
		dependent.wake()
	}
}

// wake serves those who wait, as far as the limit now allows.
func (s *slots) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.grant()
}

func (s *slots) grant() {
	for len(s.waiting) > 0 && int(s.taken.Load()) < s.limit() {
		s.taken.Add(1)
		close(s.waiting[0])
		s.waiting = s.waiting[1:]
	}
}
