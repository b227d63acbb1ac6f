package cache_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/testenv"
)

// A refresh is one attempt at a change. It claims, loads and publishes, each at a time of rapid's choosing.
type refresh struct {
	change int
	steps  []func()
}

// interleave commits changes and runs their refreshes in any order, with duplicates, deaths and
// evictions in between. check is told, after every step, which changes have been reported done.
func interleave(t *rapid.T, commit func() int, attempt func(change int) []func(), evict func(), check func(done []int)) {
	var running []*refresh
	var done []int
	changes := 0
	start := func(change int) { running = append(running, &refresh{change, attempt(change)}) }
	step := func(i int) {
		r := running[i]
		r.steps[0]()
		if r.steps = r.steps[1:]; len(r.steps) == 0 {
			running = slices.Delete(running, i, i+1)
			done = append(done, r.change)
		}
	}
	for range 40 {
		switch action := rapid.IntRange(0, 11).Draw(t, "action"); {
		case action < 2 || len(running) == 0:
			changes = commit()
			start(changes)
		case action == 2:
			start(rapid.IntRange(1, changes).Draw(t, "duplicate"))
		case action == 3: // it dies, and is tried again
			r := running[rapid.IntRange(0, len(running)-1).Draw(t, "dies")]
			r.steps = attempt(r.change)
		case action == 4:
			evict()
		default:
			step(rapid.IntRange(0, len(running)-1).Draw(t, "runs"))
		}
		check(done)
	}
	for len(running) > 0 {
		step(len(running) - 1)
		check(done)
	}
}

func TestAnEntryIsNeverOlderThanAFinishedChangeOrThanItWas(t *testing.T) {
	redis := testenv.StartRedis(t).Client
	ctx := context.Background()
	keys := []string{"k"}
	c := cache.New(redis, time.Minute)
	rapid.Check(t, func(t *rapid.T) {
		redis.FlushAll(ctx)
		row := 0
		newest := 0
		fences := map[string]bool{}
		interleave(t, func() int { row++; return row }, func(int) []func() {
			var fence, loaded string
			return []func(){
				func() {
					claims, err := c.Claim(ctx, keys, false)
					require.NoError(t, err)
					require.False(t, fences[claims[0].Fence])
					fence = claims[0].Fence
					fences[claims[0].Fence] = true
				},
				func() { loaded = strconv.Itoa(row) },
				func() {
					_, err := c.Publish(ctx, keys, [][]byte{cache.AppendEntry(nil, fence, nil, []byte(loaded))}, time.Hour)
					require.NoError(t, err)
				},
			}
		}, func() { redis.Del(ctx, "k") }, func(done []int) {
			if entry, _ := cache.ParseEntry(redis.Get(ctx, "k").Val()); entry.Data != "" {
				value, _ := strconv.Atoi(entry.Data)
				require.GreaterOrEqual(t, value, slices.Max(append(done, newest)))
				require.Equal(t, entry.Loading, redis.PTTL(ctx, "k").Val() <= cache.OldValueLife)
				newest = value
			}
		})
	})
}

func TestACollectionIsWholeAndHasEveryFinishedChange(t *testing.T) {
	redis := testenv.StartRedis(t).Client
	ctx := context.Background()
	c := cache.New(redis, time.Minute)
	rapid.Check(t, func(t *rapid.T) {
		redis.FlushAll(ctx)
		// Change n adds the member n, and removes the member -n.
		table, changes := cache.Members{"always": 0}, 0
		for n := 1; n <= 40; n++ {
			table[strconv.Itoa(-n)] = 0
		}
		commit := func() int {
			changes++
			table[strconv.Itoa(changes)] = 0
			delete(table, strconv.Itoa(-changes))
			return changes
		}
		interleave(t, commit, func(n int) []func() {
			var change cache.CollectionChange
			claim := func() {
				claims, err := c.ClaimCollections(ctx, cache.Set, []string{"k"}, false)
				require.NoError(t, err)
				change = cache.CollectionChange{CollectionClaim: claims[0]}
			}
			load := func() {
				change.Members = maps.Clone(table)
				if !change.Whole {
					change.Members = cache.Members{strconv.Itoa(n): 0}
					change.Remove = []string{strconv.Itoa(-n)}
				}
			}
			return []func(){claim, load, func() {
				_, err := c.PublishCollections(ctx, cache.Set, []cache.CollectionChange{change}, time.Hour, 100)
				require.NoError(t, err)
			}}
		}, func() {
			redis.Del(ctx, rapid.SampledFrom([]string{"k", cache.SideKey("k")}).Draw(t, "evicted"))
		}, func(done []int) {
			if members := redis.SMembers(ctx, "k").Val(); len(members) > 0 {
				require.Contains(t, members, "always")
				for _, n := range done {
					require.Contains(t, members, strconv.Itoa(n))
					require.NotContains(t, members, strconv.Itoa(-n))
				}
			}
		})
	})
}

func TestAGenerationNeverRepeats(t *testing.T) {
	redis := testenv.StartRedis(t).Client
	ctx := context.Background()
	c := cache.New(redis, time.Minute)
	last := int64(0)
	for i := range 200 {
		if i == 150 { // as after a step back of every clock
			redis.Set(ctx, "g", last+int64(time.Hour), 0)
		} else if i < 150 && i%3 == 0 {
			redis.Del(ctx, "g")
		}
		_, err := c.Bump(ctx, []string{"g"}, 0, false)
		require.NoError(t, err)
		now, err := redis.Get(ctx, "g").Int64()
		require.NoError(t, err)
		require.Greater(t, now, last)
		last = now
	}
}

func TestASideKeySharesItsKeysSlot(t *testing.T) {
	redis := testenv.StartRedis(t, "cluster-enabled yes", fmt.Sprint("cluster-port ", testenv.FreePort(t))).Client
	ctx := context.Background()
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringOf(rapid.RuneFrom([]rune("ab:{}"))).Draw(t, "key")
		side := cache.SideKey(key)
		require.Equal(t, redis.ClusterKeySlot(ctx, key).Val(), redis.ClusterKeySlot(ctx, side).Val())
		require.Equal(t, []string{key}, cache.SideKeyOwners([]string{side, key}))
	})
}
