package intake

import (
	"cmp"
	"hash/maphash"
	"sync"

	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// sizes tells how large the changes behind signals are. A body counts as one transaction, and so do
// the events that a stream sends one at a time under one transaction's id.
type sizes struct {
	mu sync.Mutex
	// recent counts by a hash of that id. It is emptied when it is full.
	recent map[uint64]changeCount
}

type changeCount struct{ rows, keys int }

func (c changeCount) plus(signal *store.Signal) changeCount {
	return changeCount{c.rows + 1, c.keys + len(signal.Dirtied)}
}

const maxRecentTransactions = 10_000

var transactionSeed = maphash.MakeSeed()

// mark sets the size of each change's signal. A change that dirtied nothing has nil there.
func (s *sizes) mark(changes []envelope.Change, signals []*store.Signal) {
	var body changeCount
	for _, signal := range signals {
		if signal != nil {
			body = body.plus(signal)
		}
	}
	for i, signal := range signals {
		if signal != nil {
			streamed := s.count(cmp.Or(changes[i].GTID, changes[i].Transaction), signal)
			models.SizeOf(max(body.rows, streamed.rows), max(body.keys, streamed.keys)).Mark(signal.Dirtied)
		}
	}
}

// count adds a signal to its transaction, and returns that transaction's count so far.
func (s *sizes) count(transaction string, signal *store.Signal) changeCount {
	if transaction == "" {
		return changeCount{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent == nil || len(s.recent) >= maxRecentTransactions {
		s.recent = map[uint64]changeCount{}
	}
	id := maphash.String(transactionSeed, transaction)
	s.recent[id] = s.recent[id].plus(signal)
	return s.recent[id]
}
