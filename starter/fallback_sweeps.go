package starter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// sweepWait is how many times FallbackAfter Temporal must be out before a model that needs a sweep
// has all its keys deleted. Most of them may be right, so a short outage is not worth that.
const sweepWait = 10

// unsweptModels is the set of models that need a sweep during an outage of Temporal, as after a
// TRUNCATE or a purged log: any of their keys may be stale.
type unsweptModels struct {
	mu    sync.Mutex
	names map[string]bool
}

func (u *unsweptModels) add(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.names == nil {
		u.names = map[string]bool{}
	}
	u.names[name] = true
}

func (u *unsweptModels) takeAll() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	defer clear(u.names)
	return slices.Collect(maps.Keys(u.names))
}

// dueSweeps lists the sweeps that the config's models need now.
func (s *starter) dueSweeps() []store.Sweep {
	return slices.DeleteFunc(slices.Clone(s.Store.Snapshot().Sweeps), func(sweep store.Sweep) bool { return sweep.Late || sweep.Retired != nil })
}

// deleteUnswept stands in for sweeps in a long outage: it deletes all the keys of each model that
// needs one. The fallback can outlast the outage, so it asks Temporal for itself.
func (s *starter) deleteUnswept(ctx context.Context, unswept *unsweptModels) {
	seen := map[string]string{} // by model, the token of its sweep's latest cause
	for outSince := time.Now(); sleep(ctx, outageInterval) == nil; {
		if s.launcher.traffic().unstarted < s.FallbackAfter && s.temporalAnswers(ctx) {
			outSince = time.Now()
		}
		if time.Since(outSince) < sweepWait*s.FallbackAfter {
			continue
		}
		for _, sweep := range s.dueSweeps() {
			if seen[sweep.Model] != sweep.Token {
				seen[sweep.Model] = sweep.Token
				unswept.add(sweep.Model)
			}
		}
		whole := models.Dirty{}
		for _, name := range unswept.takeAll() {
			if override, _ := s.policy(name, models.TableName{}, nil); override.PausedBy != 0 {
				unswept.add(name)
				continue
			}
			s.Log.Warn("deleting all the keys of a model, because Temporal cannot run its sweep", "model", name)
			whole.In(models.Scope{Model: name, Kind: models.Whole}).Add("Temporal is out", "")
		}
		if len(whole) > 0 {
			s.discard(ctx, whole, models.Origin{})
		}
	}
}
