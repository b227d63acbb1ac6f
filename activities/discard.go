package activities

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/models/keys"
)

const (
	// scanStep is how many keys one SCAN looks at, and scanRate how many a second one worker's
	// scans for patterns may.
	scanStep = 2000
	scanRate = 500_000
)

// Discard makes a batch's keys safe without MySQL or Temporal: it deletes them.
func (a *Activities) Discard(ctx context.Context, batch models.Batch) error {
	for _, work := range batch.Work {
		if err := a.discard(ctx, work); err != nil {
			return err
		}
	}
	return nil
}

func (a *Activities) discard(ctx context.Context, work models.Work) error {
	k := a.keepers[work.Model]
	switch {
	case work.Kind == models.Patterns:
		return a.discardPatterns(ctx, work)
	case work.Kind == models.Whole && k != nil:
		return a.discardModel(ctx, k)
	case work.Kind == models.Keys:
		return a.drop(ctx, k, work.Targets.Keys())
	default:
		return nil
	}
}

// drop deletes keys. A generation that is there is bumped instead, so that its readers need not
// make a new one. k is nil for a model that this worker does not know.
func (a *Activities) drop(ctx context.Context, k *keeper, keys []string) error {
	for chunk := range slices.Chunk(keys, rowStride) {
		var err error
		if k != nil && k.Strategy == catalog.Generation {
			_, err = k.refresh(ctx, models.TargetsOf(chunk), options{ttl: k.TTL.Std(), onlyCached: true})
		} else {
			_, err = a.Cache.Delete(ctx, chunk)
		}
		if err == nil {
			err = a.Cache.Broadcast(ctx, chunk)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// discardPatterns drops the keys that match a change's patterns.
func (a *Activities) discardPatterns(ctx context.Context, work models.Work) error {
	prefix, matches := patternMatcher(work.Targets.Keys())
	keyspaces := a.keyspaces(work.Model)
	matching := func(keys []string) ([]string, error) {
		answer, err := a.namedByChange(ctx, keyspaces, slices.DeleteFunc(keys, func(key string) bool { return !matches(key) }))
		return answer.Owned, err
	}
	return a.discardScanned(ctx, a.keepers[work.Model], prefix, matching, func(claimed []string) error {
		claimed, err := matching(claimed)
		if err != nil {
			return err
		}
		return a.Cache.VoidClaims(ctx, claimed)
	})
}

// discardModel drops all that a model owns. The sweep that follows lists the keys in doubt.
func (a *Activities) discardModel(ctx context.Context, k *keeper) error {
	began := time.Now()
	owned := func(keys []string) ([]string, error) {
		answer, err := a.Owners.Classify(ctx, ownership.Question{Model: k.Model, Keys: keys, Scanning: true, RowsSince: began})
		return answer.Owned, err
	}
	return a.discardScanned(ctx, k, prefixOf(k.Model), owned, func(keys []string) error { return a.endLoads(ctx, k.Model, keys, began) })
}

// discardScanned scans for keys, and drops those that pick returns. First voidClaims gets the keys
// that have side keys: a claim that publishes between the two scans is caught by the second.
func (a *Activities) discardScanned(ctx context.Context, k *keeper, prefix string, pick func([]string) ([]string, error), voidClaims func([]string) error) error {
	err := a.scanAll(ctx, cache.SideGlob(prefix), func(sides []string) error { return voidClaims(cache.SideKeyOwners(sides)) })
	if err != nil {
		return err
	}
	err = a.scanAll(ctx, cache.KeyGlob(prefix), func(keys []string) error {
		keys, err := pick(keys)
		if err != nil {
			return err
		}
		return a.drop(ctx, k, keys)
	})
	if err != nil {
		return err
	}
	return a.Cache.BroadcastAll(ctx) // a process may hold a key that Redis no longer does
}

// endLoads voids the claims in the side keys of a model's keys, whose loads may have read old rows.
// Other side keys stay: they show that unstale wrote their keys. So does a claim, and therefore its
// key is deleted with it.
func (a *Activities) endLoads(ctx context.Context, m *catalog.Model, keys []string, rowsSince time.Time) error {
	loading, err := a.Cache.Loading(ctx, keys)
	if err != nil {
		return err
	}
	answer, err := a.Owners.Classify(ctx, ownership.Question{Model: m, Keys: loading, Scanning: true, RowsSince: rowsSince})
	if err != nil {
		return err
	}
	if _, err := a.Cache.Delete(ctx, answer.Owned); err != nil {
		return err
	}
	return a.Cache.VoidClaims(ctx, answer.InDoubt)
}

func (a *Activities) scanAll(ctx context.Context, glob string, visit func([]string) error) error {
	for cursor := (cache.Cursor{}); ; {
		// A finished scan counts only if the shards are still those that it began on.
		scanner, err := a.Cache.Scanner(ctx, cursor)
		if err != nil || scanner.Done {
			return err
		}
		for !scanner.Done {
			keys, err := scanner.Next(ctx, glob, scanStep)
			if err == nil {
				err = visit(keys)
			}
			if err == nil && !scanner.Done {
				err = a.scans.WaitN(ctx, scanStep)
			}
			if err != nil {
				return err
			}
		}
		cursor = scanner.Cursor
	}
}

// patternMatcher returns the prefix that all the patterns share, and a test for any of them whose
// cost does not grow with their number.
func patternMatcher(patterns []string) (prefix string, matches func(string) bool) {
	type ends struct{ head, tail int }
	set, shapes := map[string]bool{}, map[ends]bool{}
	var heads []string
	for _, pattern := range patterns {
		set[pattern] = true
		for at := range len(pattern) { // a value may hold the wildcard's own characters
			if strings.HasPrefix(pattern[at:], keys.Wildcard) {
				shapes[ends{at, len(pattern) - at - len(keys.Wildcard)}], heads = true, append(heads, pattern[:at])
			}
		}
	}
	return commonPrefix(heads), func(key string) bool {
		for s := range shapes {
			if s.head+s.tail <= len(key) && set[key[:s.head]+keys.Wildcard+key[len(key)-s.tail:]] {
				return true
			}
		}
		return false
	}
}

func prefixOf(m *catalog.Model) string {
	var prefixes []string
	for _, t := range m.Keys {
		prefixes = append(prefixes, t.Prefix())
	}
	return commonPrefix(prefixes)
}

func commonPrefix(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	prefix, last := slices.Min(texts), slices.Max(texts)
	for !strings.HasPrefix(last, prefix) {
		prefix = prefix[:len(prefix)-1]
	}
	return prefix
}
