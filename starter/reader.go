package starter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// syncPoll is how often a sync that must wait looks again.
const syncPoll = 20 * time.Millisecond

// Reader speaks for the instance that reads the log. Where that is another, it asks through the store.
type Reader struct {
	Store   *store.Store
	Catalog catalog.Catalog

	local atomic.Pointer[term] // set while this instance is the reader
}

// Report returns the reader's latest word.
func (r *Reader) Report() models.Report {
	if t := r.local.Load(); t != nil {
		return t.report()
	}
	snapshot := r.Store.Snapshot()
	report := snapshot.State.Report
	if snapshot.State.Holder == "" || time.Since(snapshot.Beaten) > store.LeaseTimeout || report.Instance != snapshot.State.Holder {
		report.Problems = []string{"no instance is reading the log"}
	}
	return report
}

// Sync returns once all that was committed before the call is in the cache: in that of one model
// or, given none, of all. If ctx ends first, its error is a models.Blocked.
func (r *Reader) Sync(ctx context.Context, model string) error {
	if err := r.awaitChanges(ctx, model); err != nil {
		return err
	}
	return poll(ctx, func() models.Blocked { return doubtBlockers(r.Store.Snapshot(), model) })
}

// Settle returns once no change committed so far is still on its way to a model's keys. One that a
// switch has paused is not on its way.
func (r *Reader) Settle(ctx context.Context, model string) error {
	for {
		if _, paused := r.Catalog.Named(model).PausedBy(r.Store.Snapshot().Switches); paused {
			return nil
		}
		waiting, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := r.awaitChanges(waiting, model)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

// awaitChanges is Sync, without the wait for keys in doubt.
func (r *Reader) awaitChanges(ctx context.Context, model string) error {
	var asked int64
	return poll(ctx, func() models.Blocked {
		if t := r.local.Load(); t != nil {
			return t.sync(ctx, model)
		}
		return r.askRemote(ctx, &asked, model)
	})
}

// poll returns once nothing blocks. If ctx ends first, it returns what did at the last look.
func poll(ctx context.Context, look func() models.Blocked) error {
	for {
		blocked := look()
		if len(blocked) == 0 {
			return nil
		}
		if wait.Sleep(ctx, syncPoll) != nil {
			return blocked
		}
	}
}

// askRemote lists what keeps the reader, which is another instance, from answering a sync. If asked
// is zero, it first asks through the store, and sets asked to the request's number.
func (r *Reader) askRemote(ctx context.Context, asked *int64, model string) (blocked models.Blocked) {
	report := r.Report()
	if *asked == 0 {
		number, err := r.Store.AskSync(ctx)
		if err != nil {
			return report.Blocked(model, err.Error())
		}
		*asked = number
	}
	if report.Synced < *asked {
		return report.Blocked(model, "the reader to answer")
	}
	for name, behind := range report.Behind {
		if behind.Synced < *asked && (model == "" || model == name) {
			return report.Blocked(model)
		}
	}
	return nil
}
