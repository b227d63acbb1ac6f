package activities

import (
	"cmp"
	"context"
	"time"

	"github.com/unstale/unstale/models"
)

// Explain sets a key beside MySQL. It changes nothing.
func (a *Activities) Explain(ctx context.Context, key string) (models.Explanation, error) {
	m := a.Catalog.Owner(key)
	if m == nil {
		return models.Explanation{}, models.Invalid("no model names this key")
	}
	k := a.keepers[m.Name]
	// A stalled service is when this is needed most, so the wait for changes in flight is short.
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	findings, err := a.verify(brief, k, []string{key}, true)
	note := ""
	if err != nil || len(findings) == 0 {
		findings, err = a.examineAll(ctx, k, []string{key}, true)
		note = "changes are in flight, and one may yet reach this key"
	}
	if err != nil {
		return models.Explanation{}, err
	}
	f := findings[0]
	ttl, err := a.Cache.TTL(ctx, key)
	return models.Explanation{Finding: f.Finding, Model: m.Name, Cached: f.cached, MySQL: f.truth, TTL: models.Duration(ttl), Note: cmp.Or(f.note, note)}, err
}
