package main

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
)

// redisSide is the primary, whichever server that is now. It has a replica only when it is about
// to fail over, so that Sentinel makes no rollback that the history lacks.
type redisSide struct {
	rig      *rig
	sentinel *testenv.Redis
	server   atomic.Pointer[testenv.Redis]
	link     *testenv.Link // the address by which Sentinel, and so unstale, knows the server
	client   *redis.Client // the application's
}

func startRedis(r *rig) *redisSide {
	server := testenv.StartRedis(r.t)
	replica := server.StartReplica(r.t) // StartSentinel waits for one
	s := &redisSide{rig: r, sentinel: testenv.StartSentinel(r.t, server), link: testenv.StartLink(r.t, server.Address())}
	replica.Kill()
	s.server.Store(server)
	s.monitor()
	s.client = redis.NewClient(&redis.Options{MaxRetries: -1, DialerRetries: 1, ReadTimeout: 5 * time.Second, Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, s.server.Load().Address())
	}})
	return s
}

// command runs one that must succeed.
func (s *redisSide) command(on *testenv.Redis, words ...string) {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	testenv.Check(s.rig.t, on.Client.Do(context.Background(), args...).Err())
}

func (s *redisSide) hostAndPort(link *testenv.Link) (host, port string) {
	host, port, err := net.SplitHostPort(link.Address())
	testenv.Check(s.rig.t, err)
	return host, port
}

// monitor has Sentinel forget all that it knew, and look for the primary's replicas at once.
func (s *redisSide) monitor() {
	host, port := s.hostAndPort(s.link)
	s.command(s.sentinel, "sentinel", "remove", testenv.SentinelMaster)
	s.command(s.sentinel, "sentinel", "monitor", testenv.SentinelMaster, host, port, "1")
}

// evict leaves Redis too little memory for a while.
func (s *redisSide) evict(length time.Duration) {
	server := s.server.Load()
	used, err := strconv.Atoi(server.Client.InfoMap(context.Background(), "memory").Item("Memory", "used_memory"))
	testenv.Check(s.rig.t, err)
	s.command(server, "config", "set", "maxmemory-policy", "allkeys-random", "maxmemory", strconv.Itoa(used*9/10))
	time.Sleep(length)
	s.command(server, "config", "set", "maxmemory", "0")
}

func (s *redisSide) flush() {
	s.command(s.server.Load(), "flushall")
	s.command(s.server.Load(), "script", "flush")
}

// restore restarts Redis from a snapshot of some age.
func (s *redisSide) restore(age time.Duration) {
	server, saved := s.server.Load(), s.rig.log.Now()
	s.command(server, "save")
	time.Sleep(age)
	s.rig.rollBack(saved, func() {
		server.Kill()
		server.Start()
	})
}

// failOver has Sentinel promote a replica that lacks the writes of the last while.
func (s *redisSide) failOver(lost time.Duration) {
	t, old, replica, copied := s.rig.t, s.server.Load(), testenv.StartRedis(s.rig.t), s.rig.log.Now()
	link := testenv.StartLink(t, replica.Address())
	_, announced := s.hostAndPort(link)
	host, port := s.hostAndPort(s.link)
	s.command(replica, "config", "set", "replica-announce-port", announced)
	s.command(replica, "replicaof", host, port)
	replica.AwaitInfo(t, "replication", "master_link_status:up")
	s.monitor()
	s.sentinel.AwaitInfo(t, "sentinel", "slaves=1")
	s.command(replica, "config", "set", "masterauth", "wrong")
	s.command(old, "client", "kill", "type", "replica")
	time.Sleep(lost)
	s.rig.rollBack(copied, func() {
		old.Kill()
		s.link.Cut()
		s.command(s.sentinel, "sentinel", "set", testenv.SentinelMaster, "down-after-milliseconds", "1000", "failover-timeout", "3000")
		s.sentinel.AwaitInfo(t, "sentinel", "address="+link.Address())
		s.server.Store(replica)
	})
	s.link = link
	s.monitor()
}
