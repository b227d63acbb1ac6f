package cache

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Channel carries the keys that have changed, to in-process caches. Each key is its length in
	// decimal, a colon and its bytes. An empty message is a heartbeat.
	Channel = "unstale:changes"
	// Everything is the message that stands for all keys.
	Everything = "*"

	freshnessKey = "unstale:fresh"
	seenKey      = "unstale:seen"
	// deploymentsKey is a sorted set of each deployment's description, by when it last ran.
	deploymentsKey = "unstale:deployments"
)

var clockScript, freshnessScript = script("clock"), script("freshness")

// Broadcast tells in-process caches to drop keys. With none, it is a heartbeat.
func (c *Cache) Broadcast(ctx context.Context, keys []string) error {
	message := make([]byte, 0, 24*len(keys))
	for _, key := range keys {
		message = append(append(strconv.AppendInt(message, int64(len(key)), 10), ':'), key...)
	}
	return c.broadcast(ctx, message)
}

// BroadcastAll tells in-process caches to drop every key.
func (c *Cache) BroadcastAll(ctx context.Context) error { return c.broadcast(ctx, []byte(Everything)) }

func (c *Cache) broadcast(ctx context.Context, message []byte) error {
	// A user that may not publish sends no heartbeats either, and without those nothing is cached in process.
	if err := c.redis.Publish(ctx, Channel, message).Err(); err != nil && !redis.HasErrorPrefix(err, "NOPERM") {
		return fmt.Errorf("broadcast in Redis: %w", err)
	}
	return nil
}

// WriteFreshness tells readers the time before which every commit is in each model's cache. A
// zero time means that it is not known.
func (c *Cache) WriteFreshness(ctx context.Context, freshAt map[string]time.Time) error {
	// The clock is read first and the lags after it, so that any delay makes the cache look older.
	clock, err := clockScript.Run(ctx, c.redis, []string{freshnessKey}).Int64()
	if err != nil {
		return fmt.Errorf("read the clock of Redis: %w", err)
	}
	var args []any
	for model, at := range freshAt {
		if args = append(args, model, ""); !at.IsZero() {
			args[len(args)-1] = clock - time.Since(at).Milliseconds() - 1
		}
	}
	if _, err := c.eval(ctx, freshnessScript, []call{{[]string{freshnessKey}, args}}); err != nil {
		return fmt.Errorf("publish freshness in Redis: %w", err)
	}
	return nil
}

// Seen reports, for each fingerprint, whether a service has ever kept that model in this Redis.
func (c *Cache) Seen(ctx context.Context, fingerprints []string) ([]bool, error) {
	seen, err := c.redis.SMIsMember(ctx, seenKey, appendAll(nil, fingerprints)...).Result()
	if err != nil {
		return nil, fmt.Errorf("read %s from Redis: %w", seenKey, err)
	}
	return seen, nil
}

// MarkSeen records that a service keeps these models.
func (c *Cache) MarkSeen(ctx context.Context, fingerprints []string) error {
	if err := c.redis.SAdd(ctx, seenKey, appendAll(nil, fingerprints)...).Err(); err != nil {
		return fmt.Errorf("write %s to Redis: %w", seenKey, err)
	}
	return nil
}

// Deployments returns the description of each deployment that uses this Redis, with the time at
// which it last ran, in Unix ms.
func (c *Cache) Deployments(ctx context.Context) (Members, error) {
	return c.Collection(ctx, SortedSet, deploymentsKey)
}

// AddDeployment records that a deployment is running now, and removes descriptions that are outdated.
func (c *Cache) AddDeployment(ctx context.Context, description string, outdated []string) error {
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
