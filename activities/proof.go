package activities

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/models"
)

// recentKeys is a sample of the keys that have been refreshed since it was last taken.
type recentKeys struct {
	mu      sync.Mutex
	byModel map[string][]string
}

const recentPerModel = 32

func (r *recentKeys) note(model string, targets models.Targets) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byModel == nil {
		r.byModel = map[string][]string{}
	}
	if key, keys := targets[rand.IntN(len(targets))].Key, r.byModel[model]; len(keys) < recentPerModel {
		r.byModel[model] = append(keys, key)
	} else {
		keys[rand.IntN(len(keys))] = key
	}
}

func (r *recentKeys) take() (keys []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, some := range r.byModel {
		keys = append(keys, some...)
	}
	clear(r.byModel)
	return keys
}

// Prover samples cached keys, compares them with MySQL and repairs those that differ.
type Prover struct {
	*Activities
	cursor cache.Cursor
}

// Prove checks about n keys: half recently changed, and half met by a slow scan of all Redis.
func (p *Prover) Prove(ctx context.Context, n int) error {
	if p.cursor.Done {
		p.cursor = cache.Cursor{}
	}
	scanner, err := p.Cache.Scanner(ctx, p.cursor)
	if err != nil {
		return err
	}
	scanned, err := scanner.Next(ctx, "*", 25*n)
	if err != nil {
		return err
	}
	p.cursor = scanner.Cursor
	byModel, total := map[*keeper][]string{}, 0
	for i, keys := range [][]string{p.recent.take(), scanned} {
		rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
		for _, key := range keys {
			if total >= n*(i+1)/2 {
				break
			}
			if k := p.provable(key); k != nil && !slices.Contains(byModel[k], key) && (k.MinInterval == 0 || len(byModel[k]) == 0) {
				byModel[k], total = append(byModel[k], key), total+1
			}
		}
	}
	for k, keys := range byModel {
		if err := p.prove(ctx, k, keys); err != nil {
			return err
		}
	}
	return nil
}

func (p *Prover) provable(key string) *keeper {
	m := p.Catalog.Owner(key)
	if m == nil || m.Doubtful(key) {
		return nil
	}
	board := p.Store.Board()
	_, paused := board.Switches.Pausing(m)
	if _, owed := board.Sweep(m.Name); paused || owed {
		return nil
	}
	return p.current(m.Name)
}

func (p *Prover) prove(ctx context.Context, k *keeper, keys []string) error {
	findings, err := p.verify(ctx, k, keys, false)
	if _, owed := p.Store.Board().Sweep(k.Name); err != nil || owed {
		return err
	}
	var counts models.Counts
	findings = slices.DeleteFunc(findings, func(f finding) bool {
		if f.Verdict == models.Fresh || f.Verdict.Wrong() {
			counts.Checked++
		}
		return !f.Verdict.Wrong()
	})
	counts.Wrong = int64(len(findings))
	p.Metrics.Count(k.Name, counts)
	for _, f := range findings {
		p.Log.Warn("a sampled key differed from MySQL, and is being repaired", "model", k.Name, "key", f.Key, "verdict", f.Verdict)
	}
	_, err = p.repair(ctx, k, findings)
	return err
}
