package cache

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Unlink deletes keys, and returns how many were there.
func (c *Cache) Unlink(ctx context.Context, keys []string) (int, error) {
	return c.count(ctx, keys, false, redis.Pipeliner.Unlink)
}

// Delete is Unlink, and also voids the claims in the keys' side keys.
func (c *Cache) Delete(ctx context.Context, keys []string) (int, error) {
	return c.count(ctx, keys, true, redis.Pipeliner.Unlink)
}

type countCommand func(redis.Pipeliner, context.Context, ...string) *redis.IntCmd

func (c *Cache) count(ctx context.Context, keys []string, sides bool, command countCommand) (int, error) {
	pipe := c.redis.Pipeline()
	var replies []*redis.IntCmd
	for _, group := range c.group(keys) {
		picked := pick(keys, group)
		if sides { // first, or a fill could publish between the two
			pipe.Unlink(ctx, sideKeys(picked)...)
		}
		replies = append(replies, command(pipe, ctx, picked...))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, fmt.Errorf("%s keys in Redis: %w", replies[0].Name(), err)
	}
	total := 0
	for _, reply := range replies {
		total += int(reply.Val())
	}
	return total, nil
}

func sideKeys(keys []string) []string {
	sides := make([]string, len(keys))
	for i, key := range keys {
		sides[i] = SideKey(key)
	}
	return sides
}

// Absent returns those of keys that are not in Redis.
func (c *Cache) Absent(ctx context.Context, keys []string) ([]string, error) {
	switch n, err := c.count(ctx, keys, false, redis.Pipeliner.Exists); {
	case err != nil || n == len(keys):
		return nil, err
	case n == 0:
		return slices.Clone(keys), nil
	}
	types, err := c.Types(ctx, keys)
	var absent []string
	for i, t := range types {
		if t == "none" {
			absent = append(absent, keys[i])
		}
	}
	return absent, err
}

// Written reports, for each key, whether it holds an entry or has a side key.
func (c *Cache) Written(ctx context.Context, keys []string) ([]bool, error) {
	values, err := c.Get(ctx, append(sideKeys(keys), keys...))
	written := make([]bool, len(keys))
	for i, value := range values {
		if value != nil && strings.HasPrefix(*value, entryHead) {
			written[i%len(keys)] = true
		}
	}
	return written, err
}

// Types returns each key's Redis type, which is "none" if it is absent.
func (c *Cache) Types(ctx context.Context, keys []string) ([]string, error) {
	pipe, replies := c.redis.Pipeline(), make([]*redis.StatusCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.Type(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("read types from Redis: %w", err)
	}
	types := make([]string, len(keys))
	for i, reply := range replies {
		types[i] = reply.Val()
	}
	return types, nil
}

// TTL returns what is left of a key's life, or zero if it has no end or is absent.
func (c *Cache) TTL(ctx context.Context, key string) (time.Duration, error) {
	ttl, err := c.redis.PTTL(ctx, key).Result()
	if err != nil {
		return 0, fmt.Errorf("read a TTL from Redis: %w", err)
	}
	return max(ttl, 0), nil
}
