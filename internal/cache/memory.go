package cache

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Memory is how much more Redis can take before it evicts keys, or refuses writes.
type Memory struct {
	// Limited says that there is a maxmemory. Without one, the other fields are zero.
	Limited bool
	// Free is what the fullest shard has left, in bytes.
	Free int64
	// Spare is what all shards can take, spread evenly, until one is nine tenths full. The last
	// tenth is left to the application.
	Spare int64
}

// unlimitedFor is how long it is taken for granted that Redis still has no maxmemory.
const unlimitedFor = 100 * time.Millisecond

// Memory asks every shard.
func (c *Cache) Memory(ctx context.Context) (Memory, error) {
	if time.Since(time.UnixMilli(c.unlimitedAt.Load())) < unlimitedFor {
		return Memory{}, nil
	}
	var mu sync.Mutex
	var least Memory
	var shards int64
	err := c.eachShard(ctx, func(ctx context.Context, client *redis.Client) error {
		info := client.InfoMap(ctx, "memory")
		limit, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
		used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
		mu.Lock()
		defer mu.Unlock()
		shards++
		if limit > 0 && (!least.Limited || limit-used < least.Free) {
			least = Memory{Limited: true, Free: limit - used, Spare: max(limit/10*9-used, 0)}
		}
		return info.Err()
	})
	if err != nil {
		return Memory{}, fmt.Errorf("ask Redis about its memory: %w", err)
	}
	if !least.Limited {
		c.unlimitedAt.Store(time.Now().UnixMilli())
	}
	least.Spare *= shards
	return least, nil
}
