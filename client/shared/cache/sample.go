package cache

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Sample returns the names of about limit keys, spread over the shards, without unstale's own.
func (c *Cache) Sample(ctx context.Context, limit int) ([]string, error) {
	shards, err := c.AwaitShards(ctx)
	if err != nil {
		return nil, err
	}
	var sample []string
	for _, shard := range shards {
		for s := (&Scanner{shards: []*redis.Client{shard.client}}); !s.Done && s.Seen*int64(len(shards)) < int64(limit); {
			keys, err := s.Next(ctx, "*", 1000)
			if err != nil {
				return nil, err
			}
			sample = append(sample, keys...)
		}
	}
	slices.Sort(sample)
	return slices.DeleteFunc(slices.Compact(sample), func(key string) bool { return strings.HasPrefix(key, "unstale:") }), nil
}
