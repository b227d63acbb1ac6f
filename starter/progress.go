package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// tick is how often freshness and the checkpoint move.
	tick = 500 * time.Millisecond
	// stallTime is how long workflows may all fail to finish before the service is not ready.
	stallTime = 10 * time.Second
	// maxGoals bounds the goals that are kept. Dropping one only makes freshness move later.
	maxGoals = 1000
)

// progress is how fresh the cache is. Each goal is timed by this process's clock, and reached when
// the reader has passed it and its batches are done, so no two clocks are compared.
type progress struct {
	transactions atomic.Int64 // applied

	mu             sync.Mutex
	unread, read   []goal
	common         goal            // reached by all that concerns every model
	behind         map[string]goal // reached by the models that wait for something of their own
	reasons        map[string]string
	unreadBytes    uint64
	retention      models.Duration
	retentionAsked time.Time
}

func (p *progress) restore(last models.Report, catalog catalog.Catalog) {
	p.common, p.behind = goal{at: last.FreshAt}, map[string]goal{}
	for name, behind := range last.Behind {
		if catalog.Named(name) != nil {
			p.behind[name] = goal{at: behind.FreshAt}
		}
	}
}

// sample sets a goal at each tick, and publishes in Redis how fresh each model is.
func (s *starter) sample(ctx context.Context) {
	for start := time.Now(); ctx.Err() == nil; start = time.Now() {
		setting, cancel := context.WithTimeout(ctx, 5*time.Second)
		g, err := s.setGoal(setting)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			_ = s.note(ctx, askingMySQL, err)
		}
		if err == nil {
			brief, cancel := context.WithTimeout(ctx, tick/2)
			if s.awaitRead(brief, &g) {
				s.ledger.await(brief, g.number, func(h *hold) bool { return h.blocks&freshness != 0 && h.model == "" })
			}
			cancel()
			s.progress.add(g)
			s.measure(ctx, g.end)
		}
		if s.note(ctx, askingRedis, s.checkShards(ctx)) == nil {
			freshAt := s.progress.advance(s.queue.place(), &s.ledger, s.Catalog)
			for model := range s.inDoubt() {
				freshAt[model] = time.Time{}
			}
			// These fail when Redis is full, and readers then see freshness grow old, as they should.
			_ = errors.Join(s.Cache.WriteFreshness(ctx, freshAt), s.Cache.Broadcast(ctx, nil))
		}
		_ = sleep(ctx, tick-time.Since(start))
	}
}

func (p *progress) add(g goal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.unread); n == maxGoals {
		p.unread = p.unread[:n-1]
	}
	p.unread = append(p.unread, g)
}

// advance moves freshness as far as the reader and the ledger allow, and returns each model's.
func (p *progress) advance(at place, l *ledger, catalog catalog.Catalog) map[string]time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	reached := -1
	for i := range p.unread {
		g := &p.unread[i]
		if g.number != 0 || g.reach(at) {
			reached, p.read = i, append(p.read, *g)
		}
	}
	p.unread, p.read = p.unread[reached+1:], p.read[max(len(p.read)-maxGoals, 0):]

	latest := func(from goal, unfinished ticket) goal {
		for _, g := range slices.Backward(p.read) {
			if g.number < unfinished.number && g.at.After(from.at) {
				return g
			}
		}
		return from
	}
	holds, previous := l.snapshot(), p.common
	p.common = latest(p.common, oldest(holds, func(h *hold) bool { return h.blocks&freshness != 0 && h.model == "" }))
	own := map[string]hold{}
	for _, h := range holds {
		if first, found := own[h.model]; h.model != "" && h.blocks&freshness != 0 && (!found || h.number < first.number) {
			own[h.model] = h
		}
	}
	behind, freshAt := map[string]goal{}, map[string]time.Time{}
	p.reasons = map[string]string{}
	for name, h := range own {
		from, was := p.behind[name]
		if !was {
			from = previous
		}
		if behind[name], p.reasons[name] = latest(from, oldest(holds, blocksModel(name))), h.what; h.number == 0 {
			behind[name] = goal{at: from.at}
		}
	}
	for _, m := range catalog {
		g, isBehind := behind[m.Name]
		if freshAt[m.Name] = p.common.at; isBehind && own[m.Name].number == 0 { // the debt may be of any age
			freshAt[m.Name] = time.Time{}
		} else if isBehind {
			freshAt[m.Name] = g.at
		}
	}
	p.behind = behind
	return freshAt
}

// measure finds how much of the log is unread and, once a minute, how long it will be kept.
func (s *starter) measure(ctx context.Context, end models.Position) {
	if !s.Sources.Binlog {
		return
	}
	p, at := &s.progress, s.queue.place().end.Place()
	unread, retention := end.Offset-min(at.Offset, end.Offset), p.retention
	due := time.Since(p.retentionAsked) > time.Minute
	if due || at.File != end.File {
		files, err := s.MySQL.LogFiles(ctx)
		if err != nil {
			return
		}
		// A file expires a fixed time after its last write, which is when the next was begun.
		next := slices.IndexFunc(files, func(f mysql.LogFile) bool { return f.Name == at.File }) + 1
		if unread = mysql.Distance(files, at, end); due {
			retention, _ = s.MySQL.Retention(ctx)
			if p.retentionAsked = time.Now(); retention > 0 && next > 0 && next < len(files) {
				closed, _ := binlog.Created(ctx, s.MySQL, files[next].Name)
				retention = max(retention-models.Duration(time.Since(closed).Truncate(time.Second)), models.Duration(time.Second))
			}
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unreadBytes, p.retention = unread, retention
}

func (s *starter) report() models.Report {
	at, traffic := s.queue.place(), s.launcher.traffic()
	r := models.Report{
		At: time.Now().UTC(), Instance: s.Instance, Problems: s.troubles.list(), Position: at.end.Position(),
		Transactions: s.progress.transactions.Load(),
		Backlog:      models.Backlog{Keys: at.open, Workflows: traffic.running}, Fallback: s.fallback.Load(), Behind: map[string]models.Behind{},
	}
	if traffic.stalled > stallTime {
		r.Problems = append(r.Problems, fmt.Sprintf("no workflow has finished for %s; look at the running ones in Temporal", traffic.stalled.Truncate(time.Second)))
	}
	for _, h := range s.ledger.snapshot() {
		if h.blocks&freshness != 0 {
			if r.Backlog.Keys += h.keys; h.model == "" && len(r.Blockers) < 3 {
				r.Blockers = append(r.Blockers, h.what)
			}
		}
	}
	p := &s.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	r.FreshAt, r.Synced, r.Backlog.Bytes, r.Retention = p.common.at.UTC(), p.common.asked, p.unreadBytes, p.retention
	for name, g := range p.behind {
		r.Behind[name] = models.Behind{FreshAt: g.at.UTC(), Synced: g.asked, Reason: p.reasons[name]}
	}
	for name, reason := range s.inDoubt() {
		r.Behind[name] = models.Behind{Synced: r.Model(name).Synced, Reason: cmp.Or(p.reasons[name], reason)}
	}
	return r
}
