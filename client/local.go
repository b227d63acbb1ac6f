package client

import (
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"
)

// stripes is how many counters the keys share. When a key is dropped, no read that is under way in
// its stripe is kept.
const stripes = 4096

// local is the in-process cache.
type local[V any] struct {
	items *otter.Cache[string, item[V]]
	seed  maphash.Seed
	// With needsHeartbeat, nothing is served or kept from the instant silentAt on.
	needsHeartbeat bool
	silentAt       atomic.Int64

	mu    sync.Mutex // orders keep and drop
	drops [stripes]atomic.Uint64
}

type item[V any] struct {
	row[V]
	until instant
}

// A readToken is taken before a read from Redis, and lets its value be kept if no drop came between.
type readToken struct {
	drops uint64
	until instant
}

func newLocal[V any](size int, needsHeartbeat bool) *local[V] {
	return &local[V]{items: otter.Must(&otter.Options[string, item[V]]{MaximumSize: size}), seed: maphash.MakeSeed(), needsHeartbeat: needsHeartbeat}
}

func (c *Cache[K, V]) getLocal(key string) (row[V], bool) {
	if c.local != nil {
		if at := now(); c.local.usable(at) {
			if cached, found := c.local.items.GetIfPresent(key); found && at < cached.until {
				c.counts.localHits.Add(1)
				return cached.row, true
			}
		}
	}
	return row[V]{}, false
}

func (l *local[V]) usable(at instant) bool {
	return !l.needsHeartbeat || at < instant(l.silentAt.Load())
}

func (l *local[V]) stripe(key string) *atomic.Uint64 {
	return &l.drops[maphash.String(l.seed, key)%stripes]
}

func (l *local[V]) beginRead(key string, until instant) readToken {
	return readToken{l.stripe(key).Load(), until}
}

func (l *local[V]) keep(key string, r row[V], t readToken) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stripe(key).Load() == t.drops && l.usable(now()) {
		l.items.Set(key, item[V]{r, t.until})
	}
}

func (l *local[V]) drop(keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		l.stripe(key).Add(1)
		l.items.Invalidate(key)
	}
}

func (l *local[V]) dropAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.drops {
		l.drops[i].Add(1)
	}
	l.items.InvalidateAll()
}
