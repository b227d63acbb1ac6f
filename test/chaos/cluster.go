package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
)

// cluster is three shards, each a primary and a replica. Full coverage is off, so the others serve
// while one is down.
type cluster struct {
	*testenv.Cluster
	rig      *rig
	replicas map[*shard]*node
}

func startCluster(r *rig) *redisSide {
	t := r.t
	ctx := context.Background()
	c := &cluster{Cluster: testenv.StartCluster(t), rig: r, replicas: map[*shard]*node{}}
	slots, err := c.Nodes[0].Client.ClusterSlots(ctx).Result() //nolint:staticcheck // the client below takes slots in this form
	testenv.Check(t, err)
	side := &redisSide{rig: r, topology: c}
	byFirstPort := map[string]*shard{}
	var links []string
	for _, server := range c.Nodes[:3] {
		s := &shard{}
		s.primary.Store(c.announce(server))
		c.replicas[s] = c.announce(c.AddNode(t))
		side.shards = append(side.shards, s)
		byFirstPort[strconv.Itoa(server.Port)] = s
		links = append(links, s.primary.Load().link.Address(), c.replicas[s].link.Address())
	}
	c.AwaitHealthy(t)
	for s, replica := range c.replicas {
		command(t, replica.Redis, "cluster", "replicate", s.primary.Load().Client.ClusterMyID(ctx).Val())
	}
	for _, s := range side.shards {
		c.awaitRoles(s)
	}
	side.config = fmt.Sprintf("{url: %q}", testenv.RedisURL(links...))
	// The application keeps the first map of slots, and each address in it leads to that shard's
	// primary of the moment. So it follows a failover at once, and uses no link.
	side.client = redis.NewClusterClient(&redis.ClusterOptions{
		MaxRedirects: -1, DialerRetries: 1, ReadTimeout: 5 * time.Second,
		ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) { return slots, nil },
		Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address) // a new node may give no host for itself
			s := byFirstPort[port]
			if s == nil {
				return nil, fmt.Errorf("redirected to the link at %s", address)
			}
			return s.dial(ctx, network, address)
		},
	})
	return side
}

// announce puts a server behind a link, and gives it settings that outlast a restart.
func (c *cluster) announce(server *testenv.Redis) *node {
	t := c.rig.t
	n := newNode(t, server)
	host, port := hostAndPort(t, n.link)
	command(t, server, "config", "set", "cluster-announce-ip", host, "cluster-announce-port", port,
		"cluster-require-full-coverage", "no", "cluster-replica-no-failover", "yes", "cluster-allow-replica-migration", "no")
	command(t, server, "config", "rewrite")
	return n
}

// awaitRoles waits until every node knows which of a shard's two is the primary, and their links.
func (c *cluster) awaitRoles(s *shard) {
	roles := map[string]string{s.primary.Load().link.Address(): "master", c.replicas[s].link.Address(): "slave"}
	for _, server := range c.Nodes {
		testenv.Eventually(c.rig.t, func() error {
			nodes := server.Client.ClusterNodes(context.Background()).Val()
			known := 0
			for line := range strings.Lines(nodes) { // ID HOST:PORT@BUS FLAGS ...
				fields := strings.Fields(line)
				address, _, _ := strings.Cut(fields[1], "@")
				if role := roles[address]; role != "" && strings.Contains(fields[2], role) {
					known++
				}
			}
			if known < len(roles) {
				return fmt.Errorf("the roles are not %v:\n%s", roles, nodes)
			}
			return nil
		})
	}
}

func (c *cluster) restart(n *node) {
	n.Start()
	c.AwaitHealthy(c.rig.t)
}

// failOver ends with the old primary as the new one's replica, so unstale's seeds stay valid.
func (c *cluster) failOver(s *shard, lost time.Duration) {
	t := c.rig.t
	old := s.primary.Load()
	replica := c.replicas[s]
	replica.AwaitInfo(t, "replication", "master_link_status:up")
	copied := c.rig.log.Now()
	c.awaitCopy(old, replica)
	stopReplication(t, old, replica)
	time.Sleep(lost)
	c.rig.rollBack(copied, func() {
		old.Kill()
		command(t, replica.Redis, "cluster", "failover", "takeover")
		s.primary.Store(replica)
	})
	command(t, replica.Redis, "config", "set", "masterauth", "")
	c.replicas[s] = old
	c.restart(old)
	c.awaitRoles(s)
}

// awaitCopy waits until the replica has all that the primary has now. Offsets can be compared only
// within one replication id, which a restart of the primary changes.
func (c *cluster) awaitCopy(primary, replica *node) {
	t := c.rig.t
	id := primary.Client.InfoMap(context.Background(), "replication").Item("Replication", "master_replid")
	offset := infoNumber(t, primary, "Replication", "master_repl_offset")
	replica.AwaitInfo(t, "replication", "master_replid:"+id)
	testenv.Eventually(t, func() error {
		if has := infoNumber(t, replica, "Replication", "master_repl_offset"); has < offset {
			return fmt.Errorf("the replica is at %d of %d", has, offset)
		}
		return nil
	})
}
