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
	return c.count(ctx, keys, false, "unlink")
}

// Delete is Unlink, and also voids the claims in the keys' side keys.
func (c *Cache) Delete(ctx context.Context, keys []string) (int, error) {
	return c.count(ctx, keys, true, "unlink")
}

func (c *Cache) count(ctx context.Context, keys []string, sides bool, command string) (int, error) {
	pipe := c.redis.Pipeline()
	send := func(command string, keys []string) *redis.IntCmd {
		reply := redis.NewIntCmd(ctx, appendAll(append(make([]any, 0, 1+len(keys)), command), keys)...)
		_ = pipe.Process(ctx, reply) // it is only queued
		return reply
	}
	var replies []*redis.IntCmd
	for _, group := range c.group(keys) {
		picked := pick(keys, group)
		if sides { // first, or a fill could publish between the two
			send("unlink", sideKeys(picked))
		}
		replies = append(replies, send(command, picked))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return 0, fmt.Errorf("%s keys in Redis: %w", command, err)
	}
	total := 0
	for _, reply := range replies {
		total += int(reply.Val())
	}
	return total, nil
}

// Absent returns those of keys that are not in Redis.
func (c *Cache) Absent(ctx context.Context, keys []string) ([]string, error) {
	switch n, err := c.count(ctx, keys, false, "exists"); {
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
