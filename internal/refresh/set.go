package refresh

import (
	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// packedIntegers is the size up to which Redis, by default, stores a set of integers compactly.
const packedIntegers = 512

// newSet keeps a set of the rows that share a key.
func newSet(d *Deps, m *catalog.Model) strategy {
	set := &collections{Deps: d, model: m, redisType: cache.Set, packedUpTo: packedMembers}
	if first := m.MemberTemplate.Columns[0]; first.Kind == keys.Integer && m.Member == "{"+first.Name+"}" {
		set.packedUpTo = packedIntegers
	}
	return set
}
