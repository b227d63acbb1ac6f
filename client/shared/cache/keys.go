package cache

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Absent returns those of keys that are not in Redis.
func (c *Cache) Absent(ctx context.Context, keys []string) ([]string, error) {
	switch n, err := c.count(ctx, keys, c.group(keys), false, "exists"); {
	case err != nil:
		return nil, fmt.Errorf("look for keys in Redis: %w", err)
	case n == len(keys):
		return nil, nil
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

// Present returns those of keys that are in Redis.
func (c *Cache) Present(ctx context.Context, keys []string) (present []string, err error) {
	absent, err := c.Absent(ctx, keys)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if len(absent) > 0 && absent[0] == key {
			absent = absent[1:]
		} else {
			present = append(present, key)
		}
	}
	return present, nil
}

// Content is what kind of thing a key holds: one of these, or else its Redis type.
type Content string

// The contents that are not Redis types.
const (
	Nothing Content = "none"
	Written Content = "written" // an entry, or anything that has a side key
	Number  Content = "number"  // a string of digits
)

var inspectScript = script("inspect")

// Inspect tells what each key holds. No value leaves Redis.
func (c *Cache) Inspect(ctx context.Context, keys []string) ([]Content, error) {
	pairs := make([]string, 0, 2*len(keys))
	for i, side := range sideKeys(keys) {
		pairs = append(pairs, keys[i], side) // they share a slot, and callKeys is even, so one call gets both
	}
	verdicts, err := c.evalKeys(ctx, inspectScript, pairs, Result(Written), func([]int) []any { return nil })
	if err != nil {
		return nil, fmt.Errorf("inspect keys in Redis: %w", err)
	}
	contents := make([]Content, len(keys))
	for i := range contents {
		contents[i] = Content(verdicts[2*i].result)
	}
	return contents, nil
}

// MarkWritten gives side keys to values that bear no sign of who wrote them. A zero ttl means none.
func (c *Cache) MarkWritten(ctx context.Context, keys []string, ttl time.Duration) error {
	pipe := c.redis.Pipeline()
	mark := entryHead + strings.Repeat("0", 13) + nonce() + `."}`
	for _, side := range sideKeys(keys) {
		pipe.Set(ctx, side, mark, ttl)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("write side keys to Redis: %w", err)
	}
	return nil
}

// Loading returns those of keys whose side keys hold a claim that has not published.
func (c *Cache) Loading(ctx context.Context, keys []string) (loading []string, err error) {
	sides, err := c.Get(ctx, sideKeys(keys))
	for i, side := range sides {
		if side == nil {
			continue
		}
		if claim, _ := ParseEntry(*side); claim.Loading {
			loading = append(loading, keys[i])
		}
	}
	return loading, err
}

// VoidClaims deletes the side keys of keys, and leaves their values.
func (c *Cache) VoidClaims(ctx context.Context, keys []string) error {
	_, err := c.Unlink(ctx, sideKeys(keys))
	return err
}

// Types returns each key's Redis type, which is "none" if it is absent.
func (c *Cache) Types(ctx context.Context, keys []string) ([]string, error) {
	pipe := c.redis.Pipeline()
	replies := make([]*redis.StatusCmd, len(keys))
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
