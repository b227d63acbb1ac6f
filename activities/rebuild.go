package activities

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/models/keys"
)

// rebuild keeps the result of a query as an entry.
type rebuild struct {
	entries
	pacer
}

func newRebuild(d *Deps, m *catalog.Model) strategy {
	r := &rebuild{}
	r.entries = entries{d, m, func(ctx context.Context, keys mysql.Keys, emit mysql.Emit) error {
		defer r.time(len(keys.Names))()
		return d.MySQL.LoadQuery(ctx, m, keys, emit)
	}}
	return r
}

// refresh minds collations. Where MySQL takes 'Bob' and 'BOB' for equal, a change to either alters
// the value at both keys. So it refreshes every spelling that a row has, and deletes any other,
// which no later change would find.
func (r *rebuild) refresh(ctx context.Context, targets models.Targets, o options) (tally, error) {
	before, err := r.spellings(ctx, targets.Keys())
	if err != nil {
		return tally{}, err
	}
	if before == nil {
		return r.entries.refresh(ctx, targets, o)
	}
	spelled := slices.Sorted(maps.Keys(before))
	var t tally
	for chunk := range slices.Chunk(spelled, r.stride()) {
		part, err := r.entries.refresh(ctx, models.TargetsOf(chunk), o)
		if t.add(part); err != nil {
			return t, err
		}
	}
	// A row may have left, and its own refresh have run, between the first look and the claim.
	all := slices.Compact(slices.Sorted(slices.Values(append(targets.Keys(), spelled...))))
	after, err := r.spellings(ctx, all)
	if err != nil {
		return t, err
	}
	gone := slices.DeleteFunc(all, func(key string) bool { return before[key] && after[key] })
	t.Deleted, t.right, t.also = t.Deleted+len(gone), append(t.right, gone...), spelled
	_, err = r.Cache.Delete(ctx, gone)
	return t, err
}

// spellings returns the keys that rows spell and MySQL takes for one of these, or nil if the
// model's keys have only one spelling each.
func (r *rebuild) spellings(ctx context.Context, names []string) (map[string]bool, error) {
	folds := func(t *keys.Template) bool {
		return slices.ContainsFunc(t.Columns, func(c keys.Column) bool { return c.Folds })
	}
	if !slices.ContainsFunc(r.model.Keys, folds) {
		return nil, nil
	}
	found := map[string]bool{}
	groups, _ := mysql.Parse(r.model, names)
	for _, group := range groups {
		spelled, err := r.MySQL.Spellings(ctx, r.model, group)
		if err != nil {
			return nil, err
		}
		maps.Copy(found, spelled)
	}
	maps.DeleteFunc(found, func(key string, _ bool) bool { return r.model.Excepts(key) })
	return found, nil
}

// examine calls a spelling that no row has an orphan, whatever its value: no change would mend it.
func (r *rebuild) examine(ctx context.Context, keys []string, full bool) ([]finding, error) {
	findings, err := r.entries.examine(ctx, keys, full)
	if err != nil {
		return nil, err
	}
	spelled, err := r.spellings(ctx, keys)
	for i, f := range findings {
		if spelled != nil && !spelled[f.Key] && (f.Verdict == models.Fresh || f.Verdict == models.Stale) {
			findings[i].Verdict = models.Orphaned
		}
	}
	return findings, err
}

// A pacer sizes loads whose cost is not known beforehand, so that each takes a moment: a claim
// must not wait behind many slow queries.
type pacer struct{ keys atomic.Int64 }

const pacedLoad = 200 * time.Millisecond

func (p *pacer) stride() int { return int(max(p.keys.Load(), 1)) }

// time starts timing a load of n keys.
func (p *pacer) time(n int) (stop func()) {
	start := time.Now()
	return func() {
		affordable := int64(n) * int64(pacedLoad) / int64(time.Since(start)+1)
		p.keys.Store(min(affordable, 4*int64(p.stride()), rowStride))
	}
}
