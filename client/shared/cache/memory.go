package cache

import (
	"context"
	"fmt"
	"strconv"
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

// Memory asks the shards, and leaves out those that do not answer. It fails if none does.
func (c *Cache) Memory(ctx context.Context) (Memory, error) {
	if time.Since(time.UnixMilli(c.unlimitedAt.Load())) < unlimitedFor {
		return Memory{}, nil
	}
	shards, err := c.reachable(ctx)
	if err != nil {
		return Memory{}, fmt.Errorf("ask Redis about its memory: %w", err)
	}
	infos := make([]*redis.InfoCmd, len(shards))
	errs := inParallel(len(shards), func(i int) error {
		return c.onShard(ctx, shards[i].Options().Addr, answerTimeout, func(ctx context.Context) error {
			infos[i] = shards[i].InfoMap(ctx, "memory")
			return infos[i].Err()
		})
	})
	var least Memory
	var answered int64
	for i, info := range infos {
		if errs[i] != nil {
			continue
		}
		answered++
		limit, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
		used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
		if limit > 0 && (!least.Limited || limit-used < least.Free) {
			least = Memory{Limited: true, Free: limit - used, Spare: max(limit/10*9-used, 0)}
		}
	}
	if answered == 0 {
		return Memory{}, fmt.Errorf("ask Redis about its memory: %w", errs[0])
	}
	if !least.Limited {
		c.unlimitedAt.Store(time.Now().UnixMilli())
	}
	least.Spare *= answered
	return least, nil
}
