package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Unassigned stands in for the address of a shard, for slots that no node serves.
	Unassigned = "(unassigned slots)"

	// downTimeout limits a command to a shard that is down. It is still sent, since the shard may be back.
	downTimeout = 200 * time.Millisecond
	// recheckAfter is the age at which a list of down shards is checked again, if nobody calls Shards.
	recheckAfter = 2 * time.Second
)

// health is what one call of Shards found. It does not change once it is remembered.
type health struct {
	checkedAt time.Time
	up        []Shard
	down      map[string]error // the cause, by address
	slotMap   []redis.ClusterSlot
	downSlots []string // for each slot, the address of its shard if that is down; or nil if none is
}

func (h *health) downAddresses() []string { return slices.Sorted(maps.Keys(h.down)) }

// err names each shard that is down, or is nil.
func (h *health) err() error {
	var all error
	for _, address := range h.downAddresses() {
		err := fmt.Errorf("ask Redis at %s: %w", address, h.down[address])
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	return all
}

// DownShards returns the sorted addresses of the Cluster shards that are down, from memory.
func (c *Cache) DownShards() []string { return c.knownHealth().downAddresses() }

// DownShardOf returns the address of a key's shard if that is down, and else "". It answers from memory.
func (c *Cache) DownShardOf(_ context.Context, key string) string {
	if downSlots := c.health.Load().downSlots; downSlots != nil {
		return downSlots[slot(key)]
	}
	return ""
}

// knownHealth returns what Shards last found. A process that does not call Shards itself learns
// through this that a shard is back.
func (c *Cache) knownHealth() *health {
	known := c.health.Load()
	if len(known.down) > 0 && time.Since(known.checkedAt) > recheckAfter {
		c.recheck()
	}
	return known
}

// recheck calls Shards in the background, unless it is doing so already.
func (c *Cache) recheck() {
	if !c.rechecking.CompareAndSwap(false, true) {
		return
	}
	go func() {
		defer c.rechecking.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), patientTimeout)
		defer cancel()
		_, _ = c.Shards(ctx) // it remembers what it finds
	}()
}

// remember keeps what was found, unless a later check has finished first.
func (c *Cache) remember(ctx context.Context, found *health) {
	// Neither a caller that gave up nor a user that may not ask says anything about the shards.
	if end, limited := ctx.Deadline(); ctx.Err() != nil || limited && !time.Now().Before(end) {
		return
	}
	for _, cause := range found.down {
		if redis.HasErrorPrefix(cause, "NOPERM") || redis.HasErrorPrefix(cause, "unknown command") {
			return
		}
	}
	for {
		known := c.health.Load()
		if known.checkedAt.After(found.checkedAt) || c.health.CompareAndSwap(known, found) {
			return
		}
	}
}

// locateDownSlots works out which slots cannot be reached, including those that no node serves.
func (c *Cache) locateDownSlots(ctx context.Context, found *health) {
	found.slotMap = c.readSlotMap(ctx, found.up)
	if found.slotMap == nil {
		return
	}
	owners := c.findOwners(ctx, found)
	unassigned := slots
	for _, span := range found.slotMap {
		unassigned -= span.End - span.Start + 1
	}
	if unassigned > 0 {
		found.down[Unassigned] = fmt.Errorf("no node serves %d of the slots", unassigned)
	}
	if len(found.down) == 0 {
		return
	}
	found.up = slices.DeleteFunc(found.up, func(s Shard) bool { return found.down[s.Address] != nil })
	found.downSlots = slices.Repeat([]string{Unassigned}, slots)
	for i, span := range found.slotMap {
		address := ""
		if found.down[owners[i]] != nil {
			address = owners[i]
		}
		for s := span.Start; s <= span.End; s++ {
			found.downSlots[s] = address
		}
	}
}

// findOwners returns the address that serves each span of the slot map, and corrects found.down: a
// shard that go-redis has marked as failed is down even if it answers, and a node with no slots is not.
func (c *Cache) findOwners(ctx context.Context, found *health) []string {
	owners := make([]string, len(found.slotMap))
	allAsked := true
	for i, span := range found.slotMap {
		owner := span.Nodes[0].Addr
		asked := found.down[owner] != nil || slices.ContainsFunc(found.up, func(s Shard) bool { return s.Address == owner })
		client, err := c.cluster.MasterForKey(ctx, slotTags()[span.Start])
		switch {
		case err != nil && found.down[owner] == nil:
			found.down[owner] = err
		case err == nil && !asked: // go-redis has an older map, or knows the node by another address
			owner = client.Options().Addr
		}
		owners[i] = owner
		allAsked = allAsked && asked
	}
	if allAsked && len(found.up) > 0 {
		maps.DeleteFunc(found.down, func(address string, _ error) bool { return !slices.Contains(owners, address) })
	}
	return owners
}

// readSlotMap asks a shard that is up for the slot map. Failing that, it returns the last one.
func (c *Cache) readSlotMap(ctx context.Context, up []Shard) []redis.ClusterSlot {
	if len(up) > 0 {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		if slotMap, err := up[0].client.ClusterSlots(ctx).Result(); err == nil {
			return slotMap
		}
	}
	return c.health.Load().slotMap
}

// reachable lists the primaries that are not known to be down, without asking Redis.
func (c *Cache) reachable(ctx context.Context) ([]*redis.Client, error) {
	clients, err := c.primaries(ctx, 0)
	if err != nil {
		return nil, err
	}
	known := c.knownHealth()
	clients = slices.DeleteFunc(clients, func(client *redis.Client) bool { return known.down[client.Options().Addr] != nil })
	if len(clients) == 0 {
		return nil, known.err()
	}
	return clients, nil
}

// onShard runs commands that go to one shard. In a Cluster it limits their time, and has the shards
// checked if they get no answer, so that later calls need not wait for that shard.
func (c *Cache) onShard(ctx context.Context, address string, timeout time.Duration, run func(context.Context) error) error {
	if c.cluster == nil {
		return run(ctx)
	}
	down := c.knownHealth().down[address] != nil
	if down {
		timeout = downTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := run(limited)
	if err == nil || isReply(err) {
		return err
	}
	if !down {
		c.recheck()
	}
	return fmt.Errorf("shard %s: %w", address, err)
}

// isReply reports whether an error is an answer from Redis, rather than the lack of one.
func isReply(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// limitIfDown returns a context that ends soon if the shard of a key is down.
func (c *Cache) limitIfDown(ctx context.Context, key string) (context.Context, context.CancelFunc) {
	if len(c.knownHealth().down) == 0 || c.DownShardOf(ctx, key) == "" {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, downTimeout)
}

// IsCluster reports whether Redis is a Cluster, whose shards can be down by themselves.
func (c *Cache) IsCluster() bool { return c.cluster != nil }
