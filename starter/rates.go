package starter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// limiters are those of models, by name, and of switches, by id.
type limiters struct {
	mu    sync.Mutex
	byKey map[string]*rate.Limiter
}

// limiter returns what limits a scope's keys now, or nil. A switch's limit replaces the model's.
func (s *starter) limiter(m *catalog.Model, scope models.Scope) *rate.Limiter {
	key, limit := m.Name, m.RateLimit
	if sw, inForce := s.Store.Snapshot().Switches.Find(scope.LimitedBy); inForce {
		key, limit = fmt.Sprint(" ", sw.ID), sw.RateLimit
	}
	if limit == 0 {
		return nil
	}
	s.limiters.mu.Lock()
	defer s.limiters.mu.Unlock()
	if s.limiters.byKey == nil {
		s.limiters.byKey = map[string]*rate.Limiter{}
	}
	if s.limiters.byKey[key] == nil {
		s.limiters.byKey[key] = rate.NewLimiter(rate.Limit(limit), max(limit/4, 1))
	}
	return s.limiters.byKey[key]
}

func (s *starter) withinRate(m *catalog.Model, scope models.Scope, keys int) bool {
	limiter := s.limiter(m, scope)
	return limiter == nil || limiter.AllowN(time.Now(), keys)
}

// throttle applies keys that are over their rate limit as the limit allows.
func (s *starter) throttle(ctx context.Context, m *catalog.Model, scope models.Scope, dirty models.Dirty, t ticket) error {
	what := "the rate limit of " + m.Name
	if scope.LimitedBy != 0 {
		what += fmt.Sprintf(", set by switch %d", scope.LimitedBy)
	}
	return s.send(ctx, &lane{
		hold: hold{blocks: checkpoint | freshness, model: m.Name, slow: true, what: what}, parallel: 1, overflow: s.sweepInstead(m),
		deliver: func(ctx context.Context, dirty models.Dirty, h *hold) error {
			for each, keys := range dirty {
				for rest := keys.Targets(); len(rest) > 0; {
					n := len(rest)
					if limiter := s.limiter(m, scope); limiter != nil {
						n = min(n, limiter.Burst())
						if err := limiter.WaitN(ctx, n); err != nil {
							return err
						}
					}
					part := models.Dirty{}
					part.In(each).AddTargets(rest[:n])
					if err := s.applyAlone(ctx, m, each, part, h.ticket); err != nil {
						return err
					}
					rest = rest[n:]
				}
			}
			return nil
		},
	}, dirty, t)
}

func (s *starter) applyAlone(ctx context.Context, m *catalog.Model, scope models.Scope, dirty models.Dirty, t ticket) error {
	if isAggregate(m, scope) {
		return s.aggregate(ctx, m, dirty, t)
	}
	if err := s.queue.spend(ctx); err != nil {
		return err
	}
	h := s.ledger.hold(hold{ticket: t, blocks: checkpoint | freshness, model: m.Name})
	err := s.apply(ctx, dirty, s.queue.origin(), h)
	if err == nil {
		s.ledger.release(h)
	}
	return err
}
