package main

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
)

// sentinel is one primary under Sentinel. It has a replica only when it is about to fail over.
type sentinel struct {
	rig    *rig
	server *testenv.Redis
}

func startSentinel(r *rig) *redisSide {
	primary := newNode(r.t, testenv.StartRedis(r.t))
	replica := primary.StartReplica(r.t) // StartSentinel waits for one
	s := &sentinel{rig: r, server: testenv.StartSentinel(r.t, primary.Redis)}
	replica.Kill()
	s.monitor(primary)
	only := &shard{}
	only.primary.Store(primary)
	return &redisSide{
		rig: r, topology: s, shards: []*shard{only},
		client: redis.NewClient(&redis.Options{MaxRetries: -1, DialerRetries: 1, ReadTimeout: 5 * time.Second, Dialer: only.dial}),
		config: fmt.Sprintf("{url: %q, sentinel: {master: %s}}", s.server.URL(), testenv.SentinelMaster),
	}
}

// monitor has Sentinel forget all that it knew, and look for the primary's replicas at once.
func (s *sentinel) monitor(primary *node) {
	t := s.rig.t
	host, port := hostAndPort(t, primary.link)
	command(t, s.server, "sentinel", "remove", testenv.SentinelMaster)
	command(t, s.server, "sentinel", "monitor", testenv.SentinelMaster, host, port, "1")
}

func (*sentinel) restart(n *node) { n.Start() }

func (s *sentinel) failOver(of *shard, lost time.Duration) {
	t := s.rig.t
	old := of.primary.Load()
	replica := newNode(t, testenv.StartRedis(t))
	copied := s.rig.log.Now()
	_, announced := hostAndPort(t, replica.link)
	host, port := hostAndPort(t, old.link)
	command(t, replica.Redis, "config", "set", "replica-announce-port", announced)
	command(t, replica.Redis, "replicaof", host, port)
	replica.AwaitInfo(t, "replication", "master_link_status:up")
	s.monitor(old)
	s.server.AwaitInfo(t, "sentinel", "slaves=1")
	stopReplication(t, old, replica)
	time.Sleep(lost)
	s.rig.rollBack(copied, func() {
		old.Kill()
		old.link.Cut()
		command(t, s.server, "sentinel", "set", testenv.SentinelMaster, "down-after-milliseconds", "1000", "failover-timeout", "3000")
		s.server.AwaitInfo(t, "sentinel", "address="+replica.link.Address())
		of.primary.Store(replica)
	})
	s.monitor(replica)
}
