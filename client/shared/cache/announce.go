package cache

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	freshnessKey = "unstale:fresh"
	seenKey      = "unstale:seen"
	// deploymentsKey is a sorted set of each deployment's description, by when it last ran.
	deploymentsKey = "unstale:deployments"
)

var clockScript, freshnessScript = script("clock"), script("freshness")

// WriteFreshness tells readers the time before which every commit is in each model's cache. A
// zero time means that it is not known.
func (c *Cache) WriteFreshness(ctx context.Context, freshAt map[string]time.Time) error {
	ctx, cancel := c.limitIfDown(ctx, freshnessKey)
	defer cancel()
	// The clock is read first and the lags after it, so that any delay makes the cache look older.
	clock, err := clockScript.Run(ctx, c.redis, []string{freshnessKey}).Int64()
	if err != nil {
		return fmt.Errorf("read the clock of Redis: %w", err)
	}
	var args []any
	for model, at := range freshAt {
		if at.IsZero() {
			args = append(args, model, "")
		} else {
			args = append(args, model, clock-time.Since(at).Milliseconds()-1)
		}
	}
	if _, err := c.eval(ctx, freshnessScript, []call{{[]string{freshnessKey}, args}}); err != nil {
		return fmt.Errorf("write freshness in Redis: %w", err)
	}
	return nil
}

// Seen reports, for each fingerprint, whether a service has ever kept that model in this Redis.
func (c *Cache) Seen(ctx context.Context, fingerprints []string) ([]bool, error) {
	ctx, cancel := c.limitIfDown(ctx, seenKey)
	defer cancel()
	seen, err := c.redis.SMIsMember(ctx, seenKey, appendAll(nil, fingerprints)...).Result()
	if err != nil {
		return nil, fmt.Errorf("read %s from Redis: %w", seenKey, err)
	}
	return seen, nil
}

// MarkSeen records that a service keeps these models.
func (c *Cache) MarkSeen(ctx context.Context, fingerprints []string) error {
	ctx, cancel := c.limitIfDown(ctx, seenKey)
	defer cancel()
	if err := c.redis.SAdd(ctx, seenKey, appendAll(nil, fingerprints)...).Err(); err != nil {
		return fmt.Errorf("write %s to Redis: %w", seenKey, err)
	}
	return nil
}

// Deployments returns the description of each deployment that uses this Redis, with the time at
// which it last ran, in Unix ms.
func (c *Cache) Deployments(ctx context.Context) (Members, error) {
	ctx, cancel := c.limitIfDown(ctx, deploymentsKey)
	defer cancel()
	return c.Collection(ctx, SortedSet, deploymentsKey)
}

// DeploymentsAreDown reports whether the shard that has the descriptions is down.
func (c *Cache) DeploymentsAreDown(ctx context.Context) bool {
	return c.DownShardOf(ctx, deploymentsKey) != ""
}

// AddDeployment records that a deployment is running now, and removes descriptions that are outdated.
func (c *Cache) AddDeployment(ctx context.Context, description string, outdated []string) error {
	ctx, cancel := c.limitIfDown(ctx, deploymentsKey)
	defer cancel()
	pipe := c.redis.Pipeline()
	pipe.ZAdd(ctx, deploymentsKey, redis.Z{Member: description, Score: float64(time.Now().UnixMilli())})
	for _, old := range outdated {
		pipe.ZRem(ctx, deploymentsKey, old)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("write %s to Redis: %w", deploymentsKey, err)
	}
	return nil
}
