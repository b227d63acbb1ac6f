package refresh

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

func (generation) chunkSize() int { return ChunkKeys }

func (g generation) refresh(ctx context.Context, targets models.Targets, o options) (res results, err error) {
	bumped, err := g.Cache.Bump(ctx, targets.Keys(), o.ttl, o.onlyCached)
	if err != nil {
		return res, err
	}
	for i, result := range bumped {
		res.count(targets[i].Key, result)
	}
	// Once its row is gone, only a side key tells such a generation from a counter of the application's.
	unmarked := slices.DeleteFunc(slices.Clone(res.right), func(key string) bool { return ownership.Evident(g.model, key) })
	return res, g.Cache.MarkWritten(ctx, unmarked, o.ttl)
}

func (g generation) examine(ctx context.Context, keys []string, _ bool) ([]Finding, error) {
	return g.unverified(ctx, keys)
}

// delete bumps the generations that are there, so that their readers need not make new ones. Where
// that fails, as it does when Redis is full, it deletes them.
func (g generation) delete(ctx context.Context, keys []string) error {
	_, err := g.refresh(ctx, models.TargetsOf(keys), options{ttl: g.model.TTL.Std(), onlyCached: true})
	if err != nil {
		_, err = g.Cache.Delete(ctx, keys)
	}
	return err
}
