package cache

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Cursor is a place in a scan of every shard. The zero Cursor is the start.
type Cursor struct {
	// Layout identifies the shards that the scan began on. A cursor means nothing to another
	// server, and keys move when slots do, so a scan starts again when this changes.
	Layout string `json:"layout,omitempty"`
	Shard  int    `json:"shard,omitempty"`
	Place  uint64 `json:"place,omitempty"`
	// Seen is about how many keys were looked at, of any name.
	Seen int64 `json:"seen,omitempty"`
	Done bool  `json:"done,omitempty"`
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// KeyGlob matches the keys that start with prefix.
func KeyGlob(prefix string) string { return quoteGlob.Replace(prefix) + "*" }

// SideGlob matches the side keys of the keys that start with prefix.
func SideGlob(prefix string) string { return sidePrefix + "*}:" + KeyGlob(prefix) }

// Scanner walks the keys of one layout of shards.
type Scanner struct {
	Cursor
	shards []*redis.Client
}

// Scanner goes on from a cursor, or starts again if the shards have changed since.
func (c *Cache) Scanner(ctx context.Context, from Cursor) (*Scanner, error) {
	shards, err := c.Shards(ctx)
	if err != nil {
		return nil, err
	}
	s := &Scanner{Cursor: from}
	layout := ""
	for _, shard := range shards {
		layout, s.shards = layout+shard.Marks[0][:8]+shard.epoch+" ", append(s.shards, shard.client)
	}
	if layout != from.Layout {
		s.Cursor = Cursor{Layout: layout}
	}
	return s, nil
}

// Next looks at about count more keys, and returns those that match glob.
func (s *Scanner) Next(ctx context.Context, glob string, count int) ([]string, error) {
	keys, place, err := s.shards[s.Shard].Scan(ctx, s.Place, glob, int64(count)).Result()
	if err != nil {
		return nil, fmt.Errorf("scan Redis: %w", err)
	}
	if s.Place, s.Seen = place, s.Seen+int64(count); place == 0 {
		s.Done = s.Shard == len(s.shards)-1
		s.Shard = (s.Shard + 1) % len(s.shards)
	}
	return keys, nil
}

// Shard is a Redis primary.
type Shard struct {
	Address string
	// Marks gain a new one when the process restarts, another takes its place, or it is promoted:
	// whenever the shard may hold keys as they were at an earlier time.
	Marks   []string
	Version string
	epoch   string // changes with its slots
	client  *redis.Client
}

// Shards lists the primaries, in a steady order.
func (c *Cache) Shards(ctx context.Context) ([]Shard, error) {
	var mu sync.Mutex
	var shards []Shard
	visit := func(ctx context.Context, client *redis.Client) error {
		info := client.InfoMap(ctx, "server", "replication")
		if info.Err() != nil {
			return info.Err()
		}
		shard := Shard{Address: client.Options().Addr, Version: info.Item("Server", "redis_version"), client: client}
		shard.Marks = []string{fmt.Sprintf("%8s", info.Item("Server", "run_id"))}
		if former := info.Item("Replication", "master_replid2"); strings.Trim(former, "0") != "" {
			shard.Marks = append(shard.Marks, former)
		}
		if info.Item("Replication", "role") == "slave" {
			return fmt.Errorf("%s is a replica", shard.Address)
		}
		if c.cluster != nil {
			epoch, err := client.ClusterInfo(ctx).Result()
			if err != nil {
				return err
			}
			_, epoch, _ = strings.Cut(epoch, "cluster_my_epoch:")
			shard.epoch, _, _ = strings.Cut(epoch, "\r")
		}
		mu.Lock()
		defer mu.Unlock()
		shards = append(shards, shard)
		return nil
	}
	if err := c.eachShard(ctx, visit); err != nil {
		return nil, fmt.Errorf("ask Redis about its shards: %w", err)
	}
	slices.SortFunc(shards, func(a, b Shard) int { return strings.Compare(a.Address, b.Address) })
	return shards, nil
}

// eachShard visits every primary, all at once.
func (c *Cache) eachShard(ctx context.Context, visit func(context.Context, *redis.Client) error) error {
	if client, single := c.redis.(*redis.Client); single {
		return visit(ctx, client)
	}
	err := c.cluster.ForEachMaster(ctx, visit)
	if err != nil {
		c.cluster.ReloadState(ctx)
	}
	return err
}

// Size counts the keys of every shard.
func (c *Cache) Size(ctx context.Context) (int64, error) {
	n, err := c.redis.DBSize(ctx).Result()
	if err != nil {
		return 0, fmt.Errorf("count the keys in Redis: %w", err)
	}
	return n, nil
}
