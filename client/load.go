package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/unstale/unstale/client/shared/cache"
)

// bypass answers requests from the primary, and caches nothing.
func (c *Cache[K, V]) bypass(ctx context.Context, requests []*request[K, V]) error {
	if len(requests) == 0 {
		return nil
	}
	c.counts.bypasses.Add(uint64(len(requests)))
	return c.load(ctx, requests, c.options.Load)
}

// fill answers requests that the caller has claimed, and caches those whose claims still stand.
func (c *Cache[K, V]) fill(ctx context.Context, requests []*request[K, V]) error {
	if len(requests) == 0 {
		return nil
	}
	c.counts.misses.Add(uint64(len(requests)))
	unfilled := make(map[string]cache.Claim, len(requests))
	for _, req := range requests {
		unfilled[req.key] = req.claim
	}
	defer func() { // also if the loader panics, or the caller has left
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		c.noteRedisError(ctx, c.reader.Release(ctx, slices.Collect(maps.Values(unfilled))))
	}()
	if err := c.load(ctx, requests, c.loadForFill); err != nil {
		return err
	}
	byTTL := map[time.Duration][]cache.Fill{}
	for _, req := range requests {
		ttl := c.options.TTL
		if !req.found {
			ttl = c.options.MissingTTL
		}
		if f, err := c.codec.encode(req.claim, req.row); err != nil {
			c.reportError(fmt.Errorf("encode %s: %w", req.key, err))
		} else {
			byTTL[ttl] = append(byTTL[ttl], f)
		}
	}
	for ttl, fills := range byTTL {
		results, err := c.reader.Fill(ctx, fills, ttl)
		c.noteRedisError(ctx, err)
		for i, result := range results {
			delete(unfilled, fills[i].Key)
			if result != cache.Published {
				c.counts.refusals.Add(1)
			}
		}
	}
	return nil
}

// load sets each request's row, or else changes none.
func (c *Cache[K, V]) load(ctx context.Context, requests []*request[K, V], loader Loader[K, V]) error {
	ctx, cancel := context.WithTimeout(ctx, c.options.LoadTimeout)
	defer cancel()
	if err := c.beginLoad(ctx); err != nil {
		return fmt.Errorf("wait for a turn to load %s: %w", requests[0].key, err)
	}
	defer func() { <-c.loads }()
	ids := make([]K, len(requests))
	for i, req := range requests {
		ids[i] = req.id
	}
	c.counts.loads.Add(1)
	values, err := loader(ctx, ids)
	if err != nil {
		return fmt.Errorf("load %s: %w", requests[0].key, err)
	}
	rows := make(map[string]row[V], len(values))
	for _, value := range values {
		key := c.options.Key(c.options.ID(value))
		if first := rows[key]; first.found && c.options.ID(first.value) != c.options.ID(value) {
			return fmt.Errorf("load %s: two rows with different ids have this key", key)
		}
		rows[key] = row[V]{value, true}
	}
	for _, req := range requests {
		req.row = rows[req.key]
	}
	return nil
}

// beginLoad waits until fewer than MaxLoads are under way.
func (c *Cache[K, V]) beginLoad(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.loads <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
