package cache

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// deleteTimeout is how long one shard of a Cluster has to delete its keys.
const deleteTimeout = 2 * time.Second

// Unlink deletes keys, and returns how many were there. If a shard of a Cluster fails, it still
// deletes and counts the keys of the others.
func (c *Cache) Unlink(ctx context.Context, keys []string) (int, error) {
	return c.unlink(ctx, keys, false)
}

// Delete is Unlink, and also voids the claims in the keys' side keys.
func (c *Cache) Delete(ctx context.Context, keys []string) (int, error) {
	return c.unlink(ctx, keys, true)
}

func (c *Cache) unlink(ctx context.Context, keys []string, sides bool) (int, error) {
	// Each shard gets a pipeline of its own, since go-redis sends no part of one that has a key on a failed shard.
	parts, err := c.splitByShard(ctx, keys)
	counts := make([]int, len(parts))
	errs := inParallel(len(parts), func(i int) error {
		return c.onShard(ctx, parts[i].address, deleteTimeout, func(ctx context.Context) (err error) {
			counts[i], err = c.count(ctx, keys, parts[i].groups, sides, "unlink")
			return err
		})
	})
	total := 0
	for i := range parts {
		total += counts[i]
		err = cmp.Or(err, errs[i])
	}
	if err != nil {
		return total, fmt.Errorf("unlink keys in Redis: %w", err)
	}
	return total, nil
}

// A shardPart is the groups of keys that one shard has.
type shardPart struct {
	address string // empty without a Cluster
	groups  [][]int
}

// splitByShard groups keys, and sorts the groups by shard. It leaves out those whose shard is marked
// as failed, and then returns an error too.
func (c *Cache) splitByShard(ctx context.Context, keys []string) (parts []shardPart, failure error) {
	if c.cluster == nil {
		return []shardPart{{groups: c.group(keys)}}, nil
	}
	places := map[string]int{}
	for _, group := range c.group(keys) {
		address, err := c.shardOf(ctx, keys[group[0]])
		if err != nil && failure == nil && !c.hasSlotMap(ctx) {
			return nil, err
		}
		if err != nil {
			failure = err
			continue
		}
		place, found := places[address]
		if !found {
			place = len(parts)
			places[address] = place
			parts = append(parts, shardPart{address: address})
		}
		parts[place].groups = append(parts[place].groups, group)
	}
	return parts, failure
}

// shardOf returns the address of a key's shard. Some versions of Redis leave the slots of a failed
// shard out of the map that go-redis reads, and it then names any node.
func (c *Cache) shardOf(ctx context.Context, key string) (string, error) {
	if address := c.DownShardOf(ctx, key); address != "" {
		return address, nil
	}
	client, err := c.cluster.MasterForKey(ctx, key)
	if err != nil {
		return "", err
	}
	return client.Options().Addr, nil
}

// hasSlotMap reports whether go-redis has a slot map. Without one, it asks for it at every lookup.
func (c *Cache) hasSlotMap(ctx context.Context) bool {
	_, err := c.primaries(ctx, 0)
	return err == nil
}

// count sends a command for each group of keys, and adds up the replies. With sides, it first
// deletes their side keys.
func (c *Cache) count(ctx context.Context, keys []string, groups [][]int, sides bool, command string) (int, error) {
	pipe := c.redis.Pipeline()
	send := func(command string, keys []string) *redis.IntCmd {
		reply := redis.NewIntCmd(ctx, appendAll(append(make([]any, 0, 1+len(keys)), command), keys)...)
		_ = pipe.Process(ctx, reply) // it is only queued
		return reply
	}
	var replies []*redis.IntCmd
	for _, group := range groups {
		picked := pick(keys, group)
		if sides { // first, or a fill could publish between the two
			send("unlink", sideKeys(picked))
		}
		replies = append(replies, send(command, picked))
	}
	_, err := pipe.Exec(ctx)
	total := 0
	for _, reply := range replies {
		total += int(reply.Val())
	}
	return total, err
}
