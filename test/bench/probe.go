package main

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/internal/wait"
)

// never is the delay of a change that did not arrive. It sorts after every other.
var never = math.Inf(1)

// A delay is percentiles, in milliseconds, and how many changes never arrived.
type delay struct {
	p50, p99, worst float64
	missing         int
}

func p50(d delay) float64 { return d.p50 }
func p99(d delay) float64 { return d.p99 }

// A stopwatch times changes, each to a row of its own, until they show in the cache.
type stopwatch struct {
	mu      sync.Mutex
	stopped wait.Cond
	running map[int]time.Time // by row id
	millis  []float64
}

func newStopwatch() *stopwatch { return &stopwatch{running: map[int]time.Time{}} }

func (s *stopwatch) start(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[id] = time.Now()
}

func (s *stopwatch) stop(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if started, running := s.running[id]; running {
		s.millis = append(s.millis, time.Since(started).Seconds()*1000)
		delete(s.running, id)
		s.stopped.Broadcast()
	}
}

// pending lists the rows whose changes have not arrived.
func (s *stopwatch) pending() (ids []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.running {
		ids = append(ids, id)
	}
	return ids
}

// await waits for every change to arrive, but no longer than limit.
func (s *stopwatch) await(limit time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped.Within(ctx, limit, &s.mu, func() bool { return len(s.running) == 0 })
}

// take sums up the changes since the last call. Those that have not arrived count as the worst.
func (s *stopwatch) take() delay {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := append(s.millis, slices.Repeat([]float64{never}, len(s.running))...)
	slices.Sort(all)
	d := delay{p50: all[len(all)/2], p99: all[len(all)*99/100], worst: all[len(all)-1], missing: len(s.running)}
	s.millis = nil
	clear(s.running)
	return d
}

// A probe commits single rows of a table at a steady rate. For each it times from the sending of
// the UPDATE until Redis announces an event on its key, which is TABLE:ID.
type probe struct {
	*stopwatch
	t     testenv.T
	db    *sql.DB
	table string
	rate  int // commits a second
	// ignored are the rows that are changed and not timed.
	ignored map[int]bool
	// commits times the UPDATEs alone.
	commits *stopwatch
	lastID  int
}

// newProbe listens to the nodes until the end of the current scope.
func (b *bench) newProbe(db *sql.DB, table, event string, rate int, nodes ...*testenv.Redis) *probe {
	p := &probe{stopwatch: newStopwatch(), commits: newStopwatch(), t: b, db: db, table: table, rate: rate}
	prefix := "__keyspace@0__:" + table + ":"
	for _, node := range nodes {
		testenv.Check(b, node.Client.ConfigSet(ctx, "notify-keyspace-events", "K$g").Err())
		events := node.Client.PSubscribe(ctx, prefix+"*")
		_, err := events.Receive(ctx)
		testenv.Check(b, err)
		var listener sync.WaitGroup
		listener.Go(func() { p.listen(events, prefix, event) })
		b.Cleanup(func() {
			_ = events.Close()
			listener.Wait()
			node.Client.ConfigSet(ctx, "notify-keyspace-events", "")
		})
	}
	return p
}

func (p *probe) listen(events *redis.PubSub, prefix, event string) {
	for {
		message, err := events.ReceiveMessage(ctx)
		if err != nil {
			return
		}
		if id, err := strconv.Atoi(strings.TrimPrefix(message.Channel, prefix)); err == nil && message.Payload == event {
			p.stop(id)
		}
	}
}

// commit changes the next count rows, or fewer if running ends first.
func (p *probe) commit(running context.Context, count int) {
	const writers = 4
	var group sync.WaitGroup
	start := time.Now()
	for first := 1; first <= writers; first++ {
		group.Go(func() {
			for n := first; n <= count; n += writers {
				due := start.Add(time.Duration(n) * time.Second / time.Duration(p.rate))
				if wait.Sleep(running, time.Until(due)) != nil {
					return
				}
				p.update(p.lastID + n)
			}
		})
	}
	group.Wait()
	p.lastID += count
}

func (p *probe) update(id int) {
	if !p.ignored[id] {
		p.start(id)
	}
	p.commits.start(id)
	testenv.Exec(p.t, p.db, "UPDATE "+p.table+" SET version = version + 1 WHERE id = ?", id)
	p.commits.stop(id)
}

// measure changes the next count rows. Every change must arrive.
func (p *probe) measure(count int) delay {
	p.commit(ctx, count)
	p.await(30 * time.Second)
	d := p.take()
	if d.missing > 0 {
		p.t.Fatalf("%d of %d changes to %s did not reach Redis", d.missing, count, p.table)
	}
	return d
}
