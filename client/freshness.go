package client

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client/shared/deadline"
)

const (
	// freshnessLife is how long one reading of a model's freshness is used. The service can withdraw it.
	freshnessLife = 100 * time.Millisecond
	// redisPause is how long Redis is left alone after it has failed to answer.
	redisPause = time.Second
)

// freshness is what the service last reported: the cache is within MaxStaleness until an instant.
type freshness struct{ asked, until instant }

// mayUseCache reports whether a read that starts now may use Redis, and until when what it finds there
// may be served from the process.
func (c *Cache[K, V]) mayUseCache(ctx context.Context) (until instant, trusted bool) {
	start := now()
	if c.options.Tier == Strict || start < instant(c.retryAt.Load()) {
		return 0, false
	}
	until = start + c.options.LocalTTL
	if c.options.Tier != Bounded {
		return until, true
	}
	f := c.fresh.Load()
	if f == nil || start-f.asked > freshnessLife {
		lag, known, err := c.reader.Lag(ctx, c.options.Model)
		if err != nil {
			c.noteRedisError(ctx, err)
			return 0, false
		}
		f = &freshness{asked: start}
		if known {
			f.until = start - lag + c.options.MaxStaleness
		}
		c.fresh.Store(f)
	}
	// A copy in process ends with the freshness that it was read under, so the bound needs no broadcast.
	return min(until, f.until), start < f.until
}

// noteRedisError reports an error, if there is one. Unless Redis itself sent it, the next reads do not
// wait for their own timeouts.
func (c *Cache[K, V]) noteRedisError(ctx context.Context, err error) {
	if err == nil || deadline.Err(ctx) != nil {
		return
	}
	var reply redis.Error
	if !errors.As(err, &reply) {
		c.retryAt.Store(int64(now() + redisPause))
	}
	c.reportError(err)
}
