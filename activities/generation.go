package activities

import (
	"context"
	"slices"

	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// generation keeps a number that readers build other keys from.
type generation struct {
	*Deps
	model *catalog.Model
}

func newGeneration(d *Deps, m *catalog.Model) strategy { return generation{d, m} }

func (generation) stride() int { return rowStride }

func (g generation) refresh(ctx context.Context, targets models.Targets, o options) (t tally, err error) {
	results, err := g.Cache.Bump(ctx, targets.Keys(), o.ttl, o.onlyCached)
	if err != nil {
		return t, err
	}
	for i, result := range results {
		t.count(targets[i].Key, result)
	}
	// Once its row is gone, only a side key tells such a generation from a counter of the application's.
	unmarked := slices.DeleteFunc(slices.Clone(t.right), func(key string) bool { return ownership.Evident(g.model, key) })
	return t, g.Cache.MarkWritten(ctx, unmarked, o.ttl)
}

func (g generation) examine(ctx context.Context, keys []string, _ bool) ([]finding, error) {
	return g.unverified(ctx, keys)
}
