package activities

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/ownership"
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

// Prover samples cached keys, and compares them with MySQL.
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

// provable returns the keeper of a key that can be compared with MySQL now, or nil.
func (p *Prover) provable(key string) *keeper {
	m := p.Catalog.Fitting(key)
	if m == nil {
		return nil
	}
	if t, _, _ := m.Template(key); !m.Fills() && (len(m.Compare) == 0 || !t.Searchable()) {
		return nil
	}
	snapshot := p.Store.Snapshot()
	_, paused := m.PausedBy(snapshot.Switches)
	if _, owed := snapshot.Sweep(m.Name); paused || owed {
		return nil
	}
	return p.current(m.Name)
}

func (p *Prover) prove(ctx context.Context, k *keeper, keys []string) error {
	answer, err := p.Owners.Classify(ctx, ownership.Question{Model: k.Model, Keys: keys})
	if err != nil {
		return err
	}
	findings, err := p.verify(ctx, k, answer.Owned, false)
	if _, owed := p.Store.Snapshot().Sweep(k.Name); err != nil || owed {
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
	return p.repairSampled(ctx, k, findings)
}

// repairSampled repairs wrong keys that unstale wrote, and those of the application's that compare
// has shown to be stale. It only reports any other.
func (p *Prover) repairSampled(ctx context.Context, k *keeper, wrong []finding) error {
	var keys []string
	for _, f := range wrong {
		keys = append(keys, f.Key)
	}
	contents, err := p.Cache.Inspect(ctx, keys)
	if err != nil {
		return err
	}
	var repairable []finding
	for i, f := range wrong {
		if k.Fills() && (f.Verdict == models.Foreign || contents[i] != cache.Written) {
			p.Log.Warn("a sampled key holds a value that unstale did not write, and is left alone", "model", k.Name, "key", f.Key, "verdict", f.Verdict)
			continue
		}
		p.Log.Warn("a sampled key differed from MySQL, and is being repaired", "model", k.Name, "key", f.Key, "verdict", f.Verdict)
		repairable = append(repairable, f)
	}
	_, err = p.repair(ctx, k, repairable)
	return err
}
