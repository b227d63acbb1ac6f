package cache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// CollectionType is a Redis type that holds members.
type CollectionType string

// The collection types.
const (
	Set       CollectionType = "set"
	SortedSet CollectionType = "zset"
)

// Members maps members to their scores, which a plain set ignores.
type Members map[string]float64

// A collection of more than inlineMembers is built under another name, and then renamed.
const inlineMembers = 1000

var (
	claimCollectionScript   = script("claim_collection")
	publishCollectionScript = script("publish_collection")
)

// CollectionClaim is a Claim on a collection.
type CollectionClaim struct {
	Claim
	// Whole says that the collection cannot be trusted, and must be published in full.
	Whole bool
}

// ClaimCollections is Claim, for collections.
func (c *Cache) ClaimCollections(ctx context.Context, t CollectionType, keys []string, onlyCached bool) ([]CollectionClaim, error) {
	calls := make([]call, len(keys))
	for i, key := range keys {
		calls[i] = call{[]string{key, SideKey(key)}, []any{nonce(), c.claimLife, millis(OldValueLife), flag(onlyCached), string(t)}}
	}
	replies, err := c.eval(ctx, claimCollectionScript, calls)
	if err != nil {
		return nil, fmt.Errorf("claim collections in Redis: %w", err)
	}
	claims := make([]CollectionClaim, len(keys))
	for i, reply := range replies {
		fields, _ := reply.StringSlice()
		claims[i] = CollectionClaim{Claim{keys[i], fields[0], Result(fields[1])}, fields[1] == "whole"}
		if fields[0] != "" {
			claims[i].Result = Claimed
		}
	}
	return claims, nil
}

// CollectionChange is what to publish under a claim: with Whole, all the members; else those to
// add or score anew, and those to remove.
type CollectionChange struct {
	CollectionClaim
	Members Members
	Remove  []string
}

// PublishCollections applies each change whose claim still stands, all at once for its readers.
// A change of single members leaves the collection's expiry where it was; one that takes it past
// maxMembers loses it.
func (c *Cache) PublishCollections(ctx context.Context, t CollectionType, changes []CollectionChange, ttl time.Duration, maxMembers int) ([]Result, error) {
	calls := make([]call, len(changes))
	for i, change := range changes {
		side := SideKey(change.Key)
		keys := []string{change.Key, side, side + ":staged:" + change.Fence}
		life := ""
		staged := 0
		inline := slices.Collect(maps.Keys(change.Members))
		if change.Whole {
			life = jitter(ttl)
		}
		if change.Whole && len(inline) > inlineMembers {
			if err := c.stage(ctx, t, keys[2], inline, change.Members); err != nil {
				return nil, fmt.Errorf("stage a collection in Redis: %w", err)
			}
			staged = len(inline)
			inline = nil
		}
		args := []any{change.Fence, string(t), life, staged, maxMembers, len(change.Remove)}
		for _, member := range change.Remove {
			args = append(args, member)
		}
		calls[i] = call{keys, t.appendArgs(args, inline, change.Members)}
	}
	replies, err := c.eval(ctx, publishCollectionScript, calls)
	if err != nil {
		return nil, fmt.Errorf("publish collections in Redis: %w", err)
	}
	results := make([]Result, len(replies))
	for i, reply := range replies {
		text, _ := reply.Text()
		results[i] = Result(text)
	}
	return results, nil
}

func (t CollectionType) appendArgs(args []any, members []string, scores Members) []any {
	for _, member := range members {
		if t == SortedSet {
			args = append(args, scores[member])
		}
		args = append(args, member)
	}
	return args
}

func (c *Cache) stage(ctx context.Context, t CollectionType, key string, members []string, scores Members) error {
	add := map[CollectionType]string{Set: "sadd", SortedSet: "zadd"}[t]
	for chunk := range slices.Chunk(members, inlineMembers) {
		_, err := c.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Do(ctx, t.appendArgs([]any{add, key}, chunk, scores)...)
			pipe.Do(ctx, "pexpire", key, c.claimLife)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Collection reads a collection in steps, so that a large one does not stall Redis.
func (c *Cache) Collection(ctx context.Context, t CollectionType, key string) (Members, error) {
	members := Members{}
	scan := c.redis.SScan
	width := 1
	if t == SortedSet {
		scan = c.redis.ZScan
		width = 2
	}
	for cursor := uint64(0); ; {
		page, next, err := scan(ctx, key, cursor, "", inlineMembers).Result()
		if err != nil {
			return nil, fmt.Errorf("read a collection from Redis: %w", err)
		}
		for item := range slices.Chunk(page, width) {
			members[item[0]] = 0
			if t == SortedSet {
				members[item[0]], _ = strconv.ParseFloat(item[1], 64)
			}
		}
		cursor = next
		if cursor == 0 {
			return members, nil
		}
	}
}
