package refresh

import (
	"context"
	"maps"
	"slices"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// rebuild keeps the result of a query as an entry.
type rebuild struct {
	entries
	chunkSizer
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
func (r *rebuild) refresh(ctx context.Context, targets models.Targets, o options) (results, error) {
	before, err := r.spellings(ctx, targets.Keys())
	if err != nil {
		return results{}, err
	}
	if before == nil {
		return r.entries.refresh(ctx, targets, o)
	}
	spelled := slices.Sorted(maps.Keys(before))
	var res results
	for chunk := range slices.Chunk(spelled, r.chunkSize()) {
		part, err := r.entries.refresh(ctx, models.TargetsOf(chunk), o)
		res.add(part)
		if err != nil {
			return res, err
		}
	}
	// A row may have left, and its own refresh have run, between the first look and the claim.
	all := slices.Compact(slices.Sorted(slices.Values(append(targets.Keys(), spelled...))))
	after, err := r.spellings(ctx, all)
	if err != nil {
		return res, err
	}
	gone := slices.DeleteFunc(all, func(key string) bool { return before[key] && after[key] })
	res.Deleted += len(gone)
	res.right = append(res.right, gone...)
	res.also = spelled
	_, err = r.Cache.Delete(ctx, gone)
	return res, err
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
func (r *rebuild) examine(ctx context.Context, keys []string, full bool) ([]Finding, error) {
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
