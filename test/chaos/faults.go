package main

import (
	"syscall"
	"time"

	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/testenv"
)

// A target is what a fault strikes. Faults overlap only if their targets differ.
type target string

const (
	onUnstale  target = "unstale"
	onMySQL    target = "mysql"
	onRedis    target = "redis"
	onTemporal target = "temporal"
)

// A fault is one kind of trouble.
type fault struct {
	target target
	kind   string
	// strike does the harm, for about a length of time, and undoes it.
	strike func(length time.Duration)
	// finish, if there is one, undoes it instead, once the faults that it overlaps have ended.
	finish func()
}

func (f fault) name() string { return string(f.target) + "-" + f.kind }

func (r *rig) faults() []fault {
	return []fault{
		// serve refuses to start without its servers.
		{target: onUnstale, kind: "kill", strike: func(d time.Duration) { kill(r.unstale.Child, d) }, finish: r.unstale.Launch},
		{target: onUnstale, kind: "freeze", strike: func(d time.Duration) { freeze(r.unstale.Child, d) }},

		{target: onMySQL, kind: "cut", strike: func(d time.Duration) { cut(r.mysql.link, d) }},
		{target: onMySQL, kind: "stall", strike: func(d time.Duration) { stall(r.mysql.link, d) }},
		{target: onMySQL, kind: "hold", strike: r.mysql.hold},
		{target: onMySQL, kind: "crash", strike: func(time.Duration) { r.mysql.crash() }},
		{target: onMySQL, kind: "switchover", strike: func(time.Duration) { r.mysql.switchOver() }},
		{target: onMySQL, kind: "failover", strike: r.mysql.failOver},

		{target: onRedis, kind: "cut", strike: func(d time.Duration) { cut(r.redis.link, d) }},
		{target: onRedis, kind: "stall", strike: func(d time.Duration) { stall(r.redis.link, d) }},
		{target: onRedis, kind: "freeze", strike: func(d time.Duration) { freeze(r.redis.server.Load().Child, d) }},
		{target: onRedis, kind: "evict", strike: r.redis.evict},
		{target: onRedis, kind: "flush", strike: func(time.Duration) { r.redis.flush() }},
		{target: onRedis, kind: "snapshot", strike: r.redis.restore},
		{target: onRedis, kind: "failover", strike: r.redis.failOver},

		{target: onTemporal, kind: "cut", strike: func(d time.Duration) { cut(r.temporalLink, d) }},
		{target: onTemporal, kind: "freeze", strike: func(d time.Duration) { freeze(r.temporal.Child, d) }},
		{target: onTemporal, kind: "kill", strike: func(d time.Duration) {
			kill(r.temporal.Child, d)
			r.temporal.Start()
		}},
	}
}

func kill(p *process.Child, length time.Duration) {
	p.Kill()
	time.Sleep(length)
}

func freeze(p *process.Child, length time.Duration) {
	p.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	p.Signal(syscall.SIGCONT)
}

func cut(link *testenv.Link, length time.Duration) {
	link.Cut()
	time.Sleep(length)
	link.Mend()
}

// stall lets requests through, and loses their answers.
func stall(link *testenv.Link, length time.Duration) {
	link.Silence()
	time.Sleep(length)
	link.Mend()
}
