package refresh

import (
	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/models/catalog"
)

// newSortedSet keeps a sorted set of the rows that share a key, each with its score.
func newSortedSet(d *Deps, m *catalog.Model) strategy {
	return &collections{Deps: d, model: m, redisType: cache.SortedSet, packedUpTo: packedMembers}
}
