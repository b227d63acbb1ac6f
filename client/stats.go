package client

import "sync/atomic"

// Stats are counts since the Cache was made. All but Loads and Errors count keys.
type Stats struct {
	// LocalHits were answered in process, and Hits by Redis, perhaps after another caller's load.
	LocalHits, Hits uint64
	// Misses were claimed and loaded. Refusals are those among them that a change overtook, or that
	// outlived their claims, and so were not cached.
	Misses, Refusals uint64
	// Bypasses went to the primary with no attempt to cache them.
	Bypasses uint64
	// Loads are the batches that were loaded, and Errors the faults that reads survived.
	Loads, Errors uint64
}

type counts struct{ localHits, hits, misses, refusals, bypasses, loads, errors atomic.Uint64 }

// Stats returns the counts.
func (c *Cache[K, V]) Stats() Stats {
	n := &c.counts
	return Stats{n.localHits.Load(), n.hits.Load(), n.misses.Load(), n.refusals.Load(), n.bypasses.Load(), n.loads.Load(), n.errors.Load()}
}

// reportError counts a fault that a read survives, and passes it to OnError.
func (c *Cache[K, V]) reportError(err error) {
	c.counts.errors.Add(1)
	if c.options.OnError != nil {
		c.options.OnError(err)
	}
}
