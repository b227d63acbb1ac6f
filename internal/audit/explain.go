package audit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// explainRowsAge is how old the reading of a whole table may be when an operator asks about a key.
const explainRowsAge = 10 * time.Second

// notOwned returns all of the keys that are not known to be the model's, and those of them that are in Redis.
func (a *Auditor) notOwned(ctx context.Context, m *catalog.Model, keys []string) (present, all []string, err error) {
	answer, err := a.Owners.Classify(ctx, ownership.Question{Model: m, Keys: keys, RowsSince: time.Now().Add(-explainRowsAge)})
	if err != nil {
		return nil, nil, err
	}
	all = append(answer.InDoubt, answer.Foreign...)
	present, err = a.Cache.Present(ctx, all)
	return present, all, err
}

func (a *Auditor) whyNotOwned(m *catalog.Model, key string) string {
	if a.Store.Snapshot().Kept[m.Name].Has(key) {
		return "it was kept as the application's; unstale doubts reopen undoes that"
	}
	return "it fits " + m.Name + ", but no row names it and nothing else shows that it is that model's; if it is other data, add it to the model's except; if it is a cached row, delete it by hand"
}

// CheckOwned refuses a key that a job would have to leave alone.
func (a *Auditor) CheckOwned(ctx context.Context, keys []string) error {
	for m, keys := range a.Catalog.ByModel(keys) {
		present, _, err := a.notOwned(ctx, m, keys)
		if err != nil {
			return err
		}
		if len(present) > 0 {
			return models.Invalid(fmt.Sprintf("%.200q is left alone: %s", present[0], a.whyNotOwned(m, present[0])))
		}
	}
	return nil
}

// Explain sets a key beside MySQL. It changes nothing, and reads no key that is not a model's.
func (a *Auditor) Explain(ctx context.Context, key string) (models.Explanation, error) {
	m := a.Catalog.Fitting(key)
	if m == nil {
		return models.Explanation{}, models.Invalid("no model names this key")
	}
	switch present, all, err := a.notOwned(ctx, m, []string{key}); {
	case err != nil:
		return models.Explanation{}, err
	case len(present) > 0:
		return models.Explanation{Finding: models.Finding{Key: key, Verdict: models.InDoubt}, Model: m.Name, Note: "the key was not read: " + a.whyNotOwned(m, key)}, nil
	case len(all) > 0:
		return models.Explanation{Finding: models.Finding{Key: key, Verdict: models.Absent}, Model: m.Name, Note: "no row names it"}, nil
	}
	// A stalled service is when this is needed most, so the wait for pending changes is short.
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	findings, err := a.verify(brief, m, []string{key}, true)
	note := ""
	if err != nil || len(findings) == 0 {
		findings, err = a.Examine(ctx, m, []string{key}, true)
		note = "changes are pending, and one may yet reach this key"
	}
	if err != nil {
		return models.Explanation{}, err
	}
	f := findings[0]
	if f.Verdict == models.NoRow {
		note = "there is no such row; that is right if this value is how the application says so"
	}
	ttl, err := a.Cache.TTL(ctx, key)
	return models.Explanation{Finding: f.Finding, Model: m.Name, Cached: f.Cached, MySQL: f.Truth, TTL: models.Duration(ttl), Note: cmp.Or(f.LoadError, note)}, err
}
