package cache_test

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/testenv"
)

// brokenCluster is a Cluster with one shard chosen to fail: the one that broadcasts usually go to.
type brokenCluster struct {
	*testenv.Cluster
	broken, healthy *testenv.Redis
	// keys are on all shards, and healthyKeys are those of them that are not on the broken one.
	keys, healthyKeys []string
}

func startBrokenCluster(t *testing.T) *brokenCluster {
	c := &brokenCluster{Cluster: testenv.StartCluster(t, "cluster-require-full-coverage no")}
	shardOf := func(key string) string {
		client, err := c.Client.MasterForKey(context.Background(), key)
		require.NoError(t, err)
		return client.Options().Addr
	}
	broken := slices.IndexFunc(c.Nodes, func(node *testenv.Redis) bool { return node.Address() == shardOf(cache.Channel) })
	c.broken, c.healthy = c.Nodes[broken], c.Nodes[(broken+1)%3]
	for i := range 60 {
		key := fmt.Sprint("k:", i)
		c.keys = append(c.keys, key)
		if shardOf(key) != c.broken.Address() {
			c.healthyKeys = append(c.healthyKeys, key)
		}
	}
	return c
}

// connect returns the Cache of a new process, with the service's user and timeouts.
func (c *brokenCluster) connect(t *testing.T) *cache.Cache {
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: []string{c.healthy.Address()}, Username: "unstale", Password: testenv.Password,
		ReadTimeout: 3 * time.Second, ContextTimeoutEnabled: true, MaxRetries: 1, DialerRetries: 1,
	})
	t.Cleanup(func() { _ = client.Close() })
	_, err := client.MasterForKey(context.Background(), "k")
	require.NoError(t, err)
	return cache.New(client, time.Minute)
}

// markFailed waits until the other nodes agree that the broken one has failed.
func (c *brokenCluster) markFailed(t *testing.T) {
	others := slices.DeleteFunc(slices.Clone(c.Nodes), func(node *testenv.Redis) bool { return node == c.broken })
	for _, node := range others {
		require.NoError(t, node.Client.ConfigSet(context.Background(), "cluster-node-timeout", "1000").Err())
	}
	for _, node := range others {
		eventually(t, func(t *assert.CollectT) {
			require.Contains(t, node.Client.ClusterNodes(context.Background()).Val(), "master,fail ")
		})
	}
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}

func awaitDown(t *testing.T, c *cache.Cache, addresses ...string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		_, err := c.Shards(context.Background())
		require.Equal(t, addresses, c.DownShards())
		require.Equal(t, len(addresses) > 0, err != nil)
		for _, address := range addresses {
			require.ErrorContains(t, err, address)
		}
	})
}

func (c *brokenCluster) requireKeysLocated(t *testing.T, service *cache.Cache) {
	t.Helper()
	for _, key := range c.keys {
		require.Equal(t, !slices.Contains(c.healthyKeys, key), service.DownShardOf(context.Background(), key) == c.broken.Address(), key)
	}
}

// requireHealthyShardsWork needs one round of calls that is too quick to have waited for the broken shard.
func (c *brokenCluster) requireHealthyShardsWork(t *testing.T, service *cache.Cache) {
	t.Helper()
	ctx, keys := context.Background(), c.healthyKeys
	eventually(t, func(t *assert.CollectT) {
		began := time.Now()
		claims, err := service.Claim(ctx, keys, false)
		require.NoError(t, err)
		values := make([][]byte, len(keys))
		for i, claim := range claims {
			values[i] = cache.AppendEntry(nil, claim.Fence, nil, []byte("1"))
		}
		_, err = service.Publish(ctx, keys, values, time.Hour)
		require.NoError(t, err)
		deleted, err := service.Delete(ctx, keys)
		require.NoError(t, err)
		require.Len(t, keys, deleted)
		sets, err := service.ClaimCollections(ctx, cache.Set, keys[:1], false)
		require.NoError(t, err)
		_, err = service.PublishCollections(ctx, cache.Set, []cache.CollectionChange{{CollectionClaim: sets[0], Members: cache.Members{"a": 0}}}, time.Hour, 10)
		require.NoError(t, err)
		_, err = service.Bump(ctx, keys[1:], 0, false)
		require.NoError(t, err)
		for range 3 {
			require.NoError(t, service.Broadcast(ctx, keys))
			memory, err := service.Memory(ctx)
			require.NoError(t, err)
			require.True(t, memory.Limited)
		}
		require.Less(t, time.Since(began), 200*time.Millisecond)
	})
	eventually(t, func(t *assert.CollectT) {
		_, err := service.Bump(ctx, keys[1:], 0, false)
		require.NoError(t, err)
		began := time.Now()
		_, err = service.Delete(ctx, c.keys)
		require.ErrorContains(t, err, c.broken.Address())
		require.Less(t, time.Since(began), time.Second)
		left, err := service.Present(ctx, keys)
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

func TestHealthyShardsWorkWhileOneIsDown(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startBrokenCluster(t)
			ctx := context.Background()
			require.NoError(t, c.healthy.Client.ConfigSet(ctx, "maxmemory", "1gb").Err())
			subscription := c.healthy.Client.Subscribe(ctx, cache.Channel)
			defer func() { _ = subscription.Close() }()
			_, err := subscription.Receive(ctx)
			require.NoError(t, err)
			reader, worker := c.connect(t), c.connect(t) // the worker never calls Shards
			awaitDown(t, reader)

			c.broken.Signal(signal)
			awaitDown(t, reader, c.broken.Address())
			c.requireKeysLocated(t, reader)
			require.NoError(t, worker.BroadcastAll(ctx))
			require.Equal(t, cache.Everything, (<-subscription.Channel()).Payload)
			c.requireHealthyShardsWork(t, reader)
			c.requireHealthyShardsWork(t, worker)

			// This changes the slot map that go-redis reads.
			c.markFailed(t)
			awaitDown(t, reader, c.broken.Address())
			c.requireKeysLocated(t, reader)
			c.requireHealthyShardsWork(t, reader)
			c.requireHealthyShardsWork(t, c.connect(t))

			if signal == syscall.SIGKILL {
				c.broken.Start()
			}
			c.broken.Signal(syscall.SIGCONT)
			awaitDown(t, reader)
			eventually(t, func(t *assert.CollectT) {
				_, err := worker.Delete(ctx, c.keys)
				require.NoError(t, err)
				require.Empty(t, worker.DownShards())
			})
		})
	}
}

func TestOnlyAReachableScannerSkipsAShard(t *testing.T) {
	t.Parallel()
	c := startBrokenCluster(t)
	ctx := context.Background()
	service := c.connect(t)
	_, err := service.Bump(ctx, c.keys, 0, false)
	require.NoError(t, err)
	c.broken.Kill()

	_, err = service.Scanner(ctx, cache.Cursor{})
	require.ErrorContains(t, err, c.broken.Address())
	awaitDown(t, service, c.broken.Address())
	scanner, err := service.ReachableScanner(ctx, cache.Cursor{})
	require.NoError(t, err)
	require.ErrorContains(t, scanner.Skipped, c.broken.Address())
	var found []string
	for !scanner.Done {
		keys, err := scanner.Next(ctx, "k:*", 10)
		require.NoError(t, err)
		found = append(found, keys...)
	}
	require.ElementsMatch(t, c.healthyKeys, found)
}

func TestAShardIsNoLongerDownOnceItsReplicaIsPromoted(t *testing.T) {
	t.Parallel()
	c := startBrokenCluster(t)
	ctx := context.Background()
	replica := c.AddNode(t)
	c.AwaitHealthy(t)
	require.NoError(t, replica.Client.ClusterReplicate(ctx, c.broken.Client.ClusterMyID(ctx).Val()).Err())
	replica.AwaitInfo(t, "replication", "master_link_status:up")
	// A takeover loses the slots unless every node knows both the replica and the slots of its primary.
	for _, node := range c.Nodes {
		eventually(t, func(t *assert.CollectT) {
			require.Contains(t, node.Client.ClusterNodes(ctx).Val(), "slave ")
			require.Contains(t, node.Client.ClusterInfo(ctx).Val(), "cluster_slots_assigned:16384")
		})
	}
	service := c.connect(t)

	c.broken.Signal(syscall.SIGSTOP)
	awaitDown(t, service, c.broken.Address())
	require.NoError(t, replica.Client.Do(ctx, "cluster", "failover", "takeover").Err())
	awaitDown(t, service)
	eventually(t, func(t *assert.CollectT) {
		_, err := service.Delete(ctx, c.keys)
		require.NoError(t, err)
	})
}

func TestASlotThatNoNodeServesIsDown(t *testing.T) {
	t.Parallel()
	c := startBrokenCluster(t)
	ctx := context.Background()
	service := c.connect(t)
	slot := int(c.Client.ClusterKeySlot(ctx, "a").Val())
	eventually(t, func(t *assert.CollectT) {
		for _, node := range c.Nodes {
			node.Client.ClusterDelSlots(ctx, slot) // a node that has not yet done so may tell the others again
		}
		_, err := service.Shards(ctx)
		require.Error(t, err)
		require.Equal(t, []string{cache.Unassigned}, service.DownShards())
	})
	require.Equal(t, cache.Unassigned, service.DownShardOf(ctx, "a"))
	require.Empty(t, service.DownShardOf(ctx, "b"))
}

func TestASingleServerIsNeverADownShard(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	ctx := context.Background()
	service := cache.New(server.Client, time.Minute)
	server.Kill()
	_, err := service.Shards(ctx)
	require.ErrorContains(t, err, server.Address())
	require.Empty(t, service.DownShards())
	require.Empty(t, service.DownShardOf(ctx, "k"))
}
