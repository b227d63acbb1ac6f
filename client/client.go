// Package client reads through a Redis cache that unstale keeps, and fills it without ever writing
// back an old value. It claims a key before it calls the loader, and writes the result only if no
// change has voided the claim.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client/shared/cache"
)

var (
	// ErrNotFound says that there is no such row.
	ErrNotFound = errors.New("no such row")
	// ErrBehind says that not even the primary has the version that GetAtLeast asked for.
	ErrBehind = errors.New("the row's version is lower than was asked for")
)

// Cache reads values of type V by ids of type K. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	options Options[K, V]
	redis   redis.UniversalClient
	reader  cache.Reader
	codec   codec[V]
	local   *local[V]     // or nil
	loads   chan struct{} // has an element for each call of the loader that is under way
	fresh   atomic.Pointer[freshness]
	retryAt atomic.Int64 // the instant until which Redis is left alone
	counts  counts
}

// A row is a value, or the knowledge that there is none.
type row[V any] struct {
	value V
	found bool
}

func (r row[V]) result() (V, error) {
	if !r.found {
		return r.value, ErrNotFound
	}
	return r.value, nil
}

// New makes a cache on a Redis server, Sentinel group or Cluster, which must not read from Redis
// replicas. It reports every bad option at once.
func New[K comparable, V any](rdb redis.UniversalClient, options Options[K, V]) (*Cache[K, V], error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	c := &Cache[K, V]{options: options, redis: rdb, codec: newCodec(options.Format, options.Version), loads: make(chan struct{}, options.MaxLoads)}
	c.reader = cache.Reader{Cache: cache.New(rdb, options.LoadTimeout), Own: options.Format != nil, Lease: options.LoadTimeout, RefreshAfter: options.RefreshAfter}
	if options.LocalSize > 0 {
		c.local = newLocal[V](options.LocalSize, options.Tier != TTLOnly)
	}
	return c, nil
}

// Get returns the row with this id, or ErrNotFound. A fault in Redis is no error: the loader answers.
func (c *Cache[K, V]) Get(ctx context.Context, id K) (V, error) {
	r, err := c.get(ctx, id)
	if err != nil {
		return r.value, err
	}
	return r.result()
}

func (c *Cache[K, V]) get(ctx context.Context, id K) (row[V], error) {
	key := c.options.Key(id)
	if r, found := c.getLocal(key); found {
		return r, nil
	}
	req := &request[K, V]{id: id, key: key}
	err := c.read(ctx, []*request[K, V]{req})
	return req.row, err
}

// GetMany returns those of the rows that exist. The ids that it has to load share one call of the loader.
func (c *Cache[K, V]) GetMany(ctx context.Context, ids []K) (map[K]V, error) {
	byKey := make(map[string]*request[K, V], len(ids))
	answers := make([]*request[K, V], len(ids))
	var requests []*request[K, V]
	for i, id := range ids {
		key := c.options.Key(id)
		if byKey[key] == nil {
			r, found := c.getLocal(key)
			byKey[key] = &request[K, V]{id: id, key: key, row: r}
			if !found {
				requests = append(requests, byKey[key])
			}
		}
		answers[i] = byKey[key]
	}
	if err := c.read(ctx, requests); err != nil {
		return nil, err
	}
	values := make(map[K]V, len(ids))
	for i, req := range answers {
		if req.found {
			values[ids[i]] = req.value
		}
	}
	return values, nil
}

// GetAtLeast is Get, but asks the primary unless the cached row has at least this version.
func (c *Cache[K, V]) GetAtLeast(ctx context.Context, id K, version int64) (V, error) {
	var none V
	if c.options.Version == nil {
		return none, errors.New("Options.Version is missing; GetAtLeast needs it")
	}
	r, err := c.get(ctx, id)
	if err == nil && (!r.found || c.options.Version(r.value) < version) {
		req := &request[K, V]{id: id, key: c.options.Key(id)}
		err = c.bypass(ctx, []*request[K, V]{req})
		r = req.row
	}
	if err != nil {
		return none, err
	}
	if r.found && c.options.Version(r.value) < version {
		return none, fmt.Errorf("read %s: %w", c.options.Key(id), ErrBehind)
	}
	return r.result()
}

// Invalidate deletes the rows' keys and voids the fills under way. Call it after a commit: once it
// has returned nil, this Cache and every read from Redis see the write. Other in-process caches
// follow when its broadcast arrives.
func (c *Cache[K, V]) Invalidate(ctx context.Context, ids ...K) error {
	if len(ids) == 0 { // an empty broadcast would pass for the service's heartbeat
		return nil
	}
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = c.options.Key(id)
	}
	_, err := c.reader.Delete(ctx, keys)
	if c.local != nil { // afterwards, or a read in between would bring the old value back
		c.local.drop(keys)
	}
	if err != nil {
		return err
	}
	return c.reader.Broadcast(ctx, keys)
}

// An instant is a time by the process's monotonic clock.
type instant = time.Duration

var started = time.Now()

func now() instant { return time.Since(started) }
