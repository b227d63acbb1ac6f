package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/client/shared/deadline"
)

const (
	firstPoll, lastPoll = 2 * time.Millisecond, 50 * time.Millisecond
	// maxClaimsAwaited is how many claims of others a caller waits for. A key that changes faster than it
	// loads is never filled, and its readers must not queue for it.
	maxClaimsAwaited = 2
)

// A request is one key of a read.
type request[K comparable, V any] struct {
	id  K
	key string
	row[V]

	token      readToken
	claim      cache.Claim // the caller's own, or the one that it waits for
	claimsSeen int
}

// read answers each request. Callers in one process share no load except through Redis: one that
// joined a load under way could miss a write that it has already been told of.
func (c *Cache[K, V]) read(ctx context.Context, requests []*request[K, V]) error {
	if len(requests) == 0 {
		return nil
	}
	until, trusted := c.mayUseCache(ctx)
	if !trusted {
		return c.bypass(ctx, requests)
	}
	if c.local != nil {
		for _, req := range requests {
			req.token = c.local.beginRead(req.key, until)
		}
	}
	if c.options.RefreshAfter == 0 { // else only the script can tell a value's age
		values, err := c.getValues(ctx, requests)
		if err != nil {
			c.noteRedisError(ctx, err)
			return c.bypass(ctx, requests)
		}
		missed := requests[:0]
		for i, req := range requests {
			if values[i] == nil || c.serve(req, *values[i]) != nil {
				missed = append(missed, req)
			}
		}
		requests = missed
	}
	for pause := firstPoll; len(requests) > 0; pause = min(2*pause, lastPoll) {
		var err error
		requests, err = c.acquire(ctx, requests)
		if err != nil || len(requests) == 0 {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache[K, V]) getValues(ctx context.Context, requests []*request[K, V]) ([]*string, error) {
	if len(requests) > 1 {
		return c.reader.Get(ctx, keysOf(requests))
	}
	value, err := c.redis.Get(ctx, requests[0].key).Result()
	if errors.Is(err, redis.Nil) {
		return []*string{nil}, nil
	}
	return []*string{&value}, err
}

// serve answers a request with a value from Redis.
func (c *Cache[K, V]) serve(req *request[K, V], value string) error {
	r, settled, err := c.codec.decode(value)
	if err != nil {
		return err
	}
	req.row = r
	if settled && c.local != nil {
		c.local.keep(req.key, r, req.token)
	}
	c.counts.hits.Add(1)
	return nil
}

// acquire answers the requests that nobody else is loading, and returns the rest. It has no claim
// when it returns, so two batches never wait for each other.
func (c *Cache[K, V]) acquire(ctx context.Context, requests []*request[K, V]) (busy []*request[K, V], err error) {
	readings, err := c.reader.Acquire(ctx, keysOf(requests))
	if err != nil {
		c.noteRedisError(ctx, err)
		return nil, c.bypass(ctx, requests)
	}
	var claimed, uncached []*request[K, V]
	haveOldValues := true // every claimed key has an old value to fall back on
	for i, req := range requests {
		reading := readings[i]
		if reading.Fence != req.claim.Fence {
			req.claimsSeen++
		}
		var fault error
		req.claim = reading.Claim
		switch {
		case reading.Result == cache.Hit:
			fault = c.serve(req, reading.Value)
		case reading.Result == cache.Foreign:
			fault = errForeign
		case reading.Result == cache.Claimed:
			claimed = append(claimed, req)
			haveOldValues = false
		case reading.Result == cache.Due:
			old, _, err := c.codec.decode(reading.Value)
			req.row = old
			claimed = append(claimed, req)
			haveOldValues = haveOldValues && err == nil
		case reading.Result == cache.Busy && req.claimsSeen <= maxClaimsAwaited:
			busy = append(busy, req)
		default:
			uncached = append(uncached, req)
		}
		if fault != nil {
			c.reportError(fmt.Errorf("read %s: %w", req.key, fault))
			uncached = append(uncached, req)
		}
	}
	if err := c.fill(ctx, claimed); err != nil {
		if !haveOldValues || deadline.Err(ctx) != nil {
			return nil, err
		}
		c.reportError(err)
	}
	return busy, c.bypass(ctx, uncached)
}

func keysOf[K comparable, V any](requests []*request[K, V]) []string {
	keys := make([]string, len(requests))
	for i, req := range requests {
		keys[i] = req.key
	}
	return keys
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
