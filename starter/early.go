package starter

import (
	"context"
	"sync"
	"time"

	"github.com/unstale/unstale/models"
)

// earlyDeletes are invalidate keys to unlink the moment their change is read. Their workflow
// deletes them again, so any of them may be dropped.
type earlyDeletes struct {
	mu      sync.Mutex
	byModel map[string][]string
	count   int
	added   pulse
}

const maxEarly = 20_000

func (s *starter) offerEarly(dirtied []models.DirtyKey) {
	e := &s.early
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range dirtied {
		scope := &dirtied[i].Scope
		m := s.byName[scope.Model]
		unlimited := m.RateLimit == 0 && m.MinInterval == 0 && scope.PausedBy == 0 && scope.LimitedBy == 0
		if m.OnlyDeletes() && scope.Kind == models.Keys && unlimited && e.count < maxEarly {
			if e.byModel == nil {
				e.byModel = map[string][]string{}
			}
			e.byModel[m.Name], e.count = append(e.byModel[m.Name], dirtied[i].Key), e.count+1
			e.added.fire()
		}
	}
}

func (s *starter) deleteEarly(ctx context.Context) {
	e := &s.early
	for {
		e.mu.Lock()
		err := e.added.until(ctx, &e.mu, func() bool { return e.count > 0 })
		byModel := e.byModel
		e.byModel, e.count = nil, 0
		e.mu.Unlock()
		if err != nil {
			return
		}
		for model, keys := range byModel {
			if hits, err := s.Cache.Unlink(ctx, keys); err != nil {
				_ = sleep(ctx, 100*time.Millisecond)
				break
			} else if hits > 0 {
				s.Metrics.Count(model, models.Counts{Hits: int64(hits)})
			}
		}
	}
}
