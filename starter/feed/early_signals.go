package feed

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/starter/health"
	"github.com/unstale/unstale/starter/pending"
	"github.com/unstale/unstale/starter/watermark"
)

// Releaser queues, in the state, the keys of the waiting signals whose versions have come.
type Releaser interface {
	// Release reports whether any signal was waiting.
	Release(ctx context.Context) (bool, error)
}

// EarlySignals is the feed of the signals that arrived before their commits, and wait for their
// versions. It passes its changes on to Signals, so list it before that.
type EarlySignals struct {
	Releaser Releaser
	Store    *store.Store
	Catalog  catalog.Catalog
	Health   *health.Health

	mu       sync.Mutex
	waiting  map[uint64]earlySignal // by id
	markedAt time.Time
}

type earlySignal struct {
	// since is the time of the last mark that did not find it.
	since  time.Time
	models []string
}

// Run implements Feed.
func (e *EarlySignals) Run(ctx context.Context) {
	forgottenAt := time.Now()
	wait.Every(ctx, signalInterval, func() {
		changed := e.Store.Changed()
		waiting, err := e.Releaser.Release(ctx)
		if e.Health.Note(ctx, health.AwaitingVersions, err) == nil && !waiting && !e.Store.Shared { // this instance will hear of the next
			wait.For(ctx, changed, time.Minute)
		}
		if time.Since(forgottenAt) > time.Minute {
			forgottenAt = time.Now()
			_ = e.Health.Note(ctx, health.UsingState, e.Store.ForgetIDs(ctx))
		}
	})
}

// Mark implements Feed. A signal that is waiting delays the models that it may concern, and no others.
func (e *EarlySignals) Mark(ctx context.Context, at time.Time) (watermark.Mark, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refresh(ctx); err != nil {
		return watermark.Mark{}, e.Health.Note(ctx, health.UsingState, err)
	}
	if at.After(e.markedAt) {
		e.markedAt = at
	}
	delayed := map[string]watermark.Delay{}
	for _, signal := range e.waiting {
		for _, model := range signal.models {
			if known, found := delayed[model]; !found || signal.since.Before(known.Since) {
				delayed[model] = watermark.Delay{Since: signal.since, Reason: "signals whose versions the primary does not have yet"}
			}
		}
	}
	return watermark.Mark{Delayed: delayed}, nil
}

// refresh makes waiting match the state. It reads the whole row only of a signal that is new.
func (e *EarlySignals) refresh(ctx context.Context) error {
	const page = 200
	ids, err := e.Store.WaitingIDs(ctx)
	if err != nil {
		return err
	}
	slices.Sort(ids)
	waiting := make(map[uint64]earlySignal, len(ids))
	var readTo uint64
	for _, id := range ids {
		if signal, known := e.waiting[id]; known {
			waiting[id] = signal
			continue
		}
		if id <= readTo {
			continue
		}
		rows, err := e.Store.WaitingAfter(ctx, id-1, page)
		if err != nil {
			return err
		}
		for _, row := range rows { // a row that has gone since is in Signals by now
			waiting[row.ID] = earlySignal{since: e.markedAt, models: e.modelsOf(row)}
			readTo = row.ID
		}
	}
	e.waiting = waiting
	return nil
}

func (e *EarlySignals) modelsOf(signal store.Waiting) []string {
	names := slices.Concat(signal.Known.Models(), signal.Unkeyed.Models())
	for _, m := range e.Catalog {
		if slices.ContainsFunc(m.Triggers, func(t *catalog.Trigger) bool { return t.Table.Matches(signal.Row.Table) }) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Commit implements Feed. A waiting signal is in the state already.
func (*EarlySignals) Commit(context.Context, pending.Seq) error { return nil }
