package activities

import (
	"context"

	"github.com/unstale/unstale/models"
)

// generation keeps a number that readers build other keys from.
type generation struct{ *Deps }

func newGeneration(d *Deps, _ *models.Model) strategy { return generation{d} }

func (generation) stride() int { return rowStride }

func (g generation) refresh(ctx context.Context, targets models.Targets, o options) (t tally, err error) {
	results, err := g.Cache.Bump(ctx, targets.Keys(), o.ttl)
	for i, result := range results {
		t.count(targets[i].Key, result)
	}
	return t, err
}

func (g generation) examine(ctx context.Context, keys []string, _ bool) ([]finding, error) {
	return g.unverified(ctx, keys)
}
