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
	// maxTurns is how many claims of others a caller waits for. A key that changes faster than it
	// loads is never filled, and its readers must not queue for it.
	maxTurns = 2
)

// A want is one key of a read.
type want[K comparable, V any] struct {
	id  K
	key string
	row[V]

	ticket ticket
	claim  cache.Claim // the caller's own, or the one that it waits for
	turns  int
}

// read answers each want. Callers in one process share no load except through Redis: one that
// joined a load under way could miss a write that it has already been told of.
func (c *Cache[K, V]) read(ctx context.Context, wants []*want[K, V]) error {
	if len(wants) == 0 {
		return nil
	}
	until, trusted := c.trust(ctx)
	if !trusted {
		return c.bypass(ctx, wants)
	}
	if c.local != nil {
		for _, w := range wants {
			w.ticket = c.local.ticket(w.key, until)
		}
	}
	if c.options.RefreshAfter == 0 { // else only the script can tell a value's age
		values, err := c.peek(ctx, wants)
		if err != nil {
			c.redisFailed(ctx, err)
			return c.bypass(ctx, wants)
		}
		missed := wants[:0]
		for i, w := range wants {
			if values[i] == nil || c.serve(w, *values[i]) != nil {
				missed = append(missed, w)
			}
		}
		wants = missed
	}
	for pause := firstPoll; len(wants) > 0; pause = min(2*pause, lastPoll) {
		var err error
		if wants, err = c.acquire(ctx, wants); err != nil || len(wants) == 0 {
			return err
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cache[K, V]) peek(ctx context.Context, wants []*want[K, V]) ([]*string, error) {
	if len(wants) > 1 {
		return c.reader.Get(ctx, keysOf(wants))
	}
	value, err := c.redis.Get(ctx, wants[0].key).Result()
	if errors.Is(err, redis.Nil) {
		return []*string{nil}, nil
	}
	return []*string{&value}, err
}

// serve answers a want with a value from Redis.
func (c *Cache[K, V]) serve(w *want[K, V], value string) error {
	r, settled, err := c.codec.decode(value)
	if err != nil {
		return err
	}
	if w.row = r; settled && c.local != nil {
		c.local.keep(w.key, r, w.ticket)
	}
	c.counts.hits.Add(1)
	return nil
}

// acquire answers the wants that nobody else is loading, and returns the rest. It holds no claim
// when it returns, so two batches never wait for each other.
func (c *Cache[K, V]) acquire(ctx context.Context, wants []*want[K, V]) (busy []*want[K, V], err error) {
	readings, err := c.reader.Acquire(ctx, keysOf(wants))
	if err != nil {
		c.redisFailed(ctx, err)
		return nil, c.bypass(ctx, wants)
	}
	var claimed, uncached []*want[K, V]
	spare := true // every claimed key has an old value to fall back on
	for i, w := range wants {
		reading := readings[i]
		if reading.Fence != w.claim.Fence {
			w.turns++
		}
		var fault error
		switch w.claim = reading.Claim; {
		case reading.Result == cache.Hit:
			fault = c.serve(w, reading.Value)
		case reading.Result == cache.Foreign:
			fault = errForeign
		case reading.Result == cache.Claimed:
			claimed, spare = append(claimed, w), false
		case reading.Result == cache.Due:
			old, _, err := c.codec.decode(reading.Value)
			w.row, claimed, spare = old, append(claimed, w), spare && err == nil
		case reading.Result == cache.Busy && w.turns <= maxTurns:
			busy = append(busy, w)
		default:
			uncached = append(uncached, w)
		}
		if fault != nil {
			c.survive(fmt.Errorf("read %s: %w", w.key, fault))
			uncached = append(uncached, w)
		}
	}
	if err := c.fill(ctx, claimed); err != nil {
		if !spare || deadline.Err(ctx) != nil {
			return nil, err
		}
		c.survive(err)
	}
	return busy, c.bypass(ctx, uncached)
}

func keysOf[K comparable, V any](wants []*want[K, V]) []string {
	keys := make([]string, len(wants))
	for i, w := range wants {
		keys[i] = w.key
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
