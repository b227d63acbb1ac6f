package main

import (
	"slices"
	"syscall"
	"time"

	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/internal/testenv"
)

// A target is what a fault is aimed at. Faults overlap only if their targets differ.
type target string

const (
	onUnstale  target = "unstale"
	onMySQL    target = "mysql"
	onRedis    target = "redis"
	onTemporal target = "temporal"
)

// stuckTime is added to the faults that stop only some refreshes. A model has its keys deleted once
// its refresh has taken a second, and these faults must last long enough to show that.
const stuckTime = 1500 * time.Millisecond

// A fault is one kind of failure.
type fault struct {
	target target
	kind   string
	// inject does the harm, for about a length of time, and undoes it.
	inject func(length time.Duration)
	// finish, if there is one, undoes it instead, once the faults that it overlaps have ended.
	finish func()
}

func (f fault) name() string { return string(f.target) + "-" + f.kind }

func (r *rig) faults() []fault {
	return slices.Concat(r.unstale.faults(), r.mysql.faults(), r.redis.faults(), []fault{
		{target: onTemporal, kind: "cut", inject: func(d time.Duration) { cut(r.temporalLink, d) }},
		{target: onTemporal, kind: "freeze", inject: func(d time.Duration) { freeze(r.temporal.Child, d) }},
		{target: onTemporal, kind: "kill", inject: func(d time.Duration) {
			kill(r.temporal.Child, d)
			r.temporal.Start()
		}},
	})
}

func names(faults []fault) (all []string) {
	for _, f := range faults {
		all = append(all, f.name())
	}
	return all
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
