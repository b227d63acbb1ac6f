package dispatch

import (
	"maps"
	"sync"
	"time"
)

const (
	// slowMemory is how long a model counts as slow after its last slow workflow.
	slowMemory = time.Minute
	// maxSlowModels bounds the workflows that slow models add. When more seem slow, the servers are.
	maxSlowModels = 4
)

// slowModels are not stuck, but would keep a shared workflow running long after its other models are
// done. Those models' syncs, and the next changes to their keys, would wait for it.
type slowModels struct {
	mu     sync.Mutex
	slowAt map[string]time.Time
}

// add notes models that have held up a shared workflow.
func (s *slowModels) add(names []string) {
	if len(names) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.slowAt, func(_ string, at time.Time) bool { return time.Since(at) >= slowMemory })
	for _, name := range names {
		if len(s.slowAt) < maxSlowModels {
			s.slowAt[name] = time.Now()
		}
	}
}

// renew notes that a model has been slow in a workflow of its own.
func (s *slowModels) renew(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.slowAt[name]) < slowMemory {
		s.slowAt[name] = time.Now()
	}
}

func (s *slowModels) has(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.slowAt[name]) < slowMemory
}
