package starter

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// Node is one instance's part in reading the log. One instance at a time holds the lease and is
// the reader; the others stand by, or only ask, and learn of it through the store.
type Node struct {
	Deps
	reader atomic.Pointer[starter]
}

// Run reads the log whenever it can get the lease, until ctx ends.
func (n *Node) Run(ctx context.Context) error {
	for failing := false; ; {
		lease, err := n.Store.TryLease(ctx, n.Instance)
		if lease != nil {
			n.Log.Info("reading the log", "term", lease.State.Term)
			s := newStarter(&n.Deps, lease)
			n.reader.Store(s)
			err = s.serve(ctx)
			n.reader.Store(nil)
			if ctx.Err() != nil && !errors.Is(err, store.ErrDeposed) {
				return err
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			n.Log.Warn("standing by", "cause", err)
		}
		if failing = err != nil; sleep(ctx, store.SnapshotInterval) != nil {
			return nil
		}
	}
}

// Report returns the reader's latest word.
func (n *Node) Report() models.Report {
	if s := n.reader.Load(); s != nil {
		return s.report()
	}
	snapshot := n.Store.Snapshot()
	report := snapshot.State.Report
	if snapshot.State.Holder == "" || time.Since(snapshot.Beaten) > store.LeaseTimeout || report.Instance != snapshot.State.Holder {
		report.Problems = []string{"no instance is reading the log"}
	}
	return report
}

// Sync returns once all that was committed before the call is in the cache: in that of one model
// or, given none, of all. If ctx ends first, its error is a models.Blocked.
func (n *Node) Sync(ctx context.Context, model string) error {
	if err := n.awaitChanges(ctx, model); err != nil {
		return err
	}
	for blockers := n.doubtBlockers(model); len(blockers) > 0; blockers = n.doubtBlockers(model) {
		if sleep(ctx, 20*time.Millisecond) != nil {
			return models.Blocked(blockers)
		}
	}
	return nil
}

// awaitChanges is Sync, without the wait for keys in doubt.
func (n *Node) awaitChanges(ctx context.Context, model string) error {
	var asked int64
	for {
		var blocked models.Blocked
		if s := n.reader.Load(); s != nil {
			blocked = s.sync(ctx, model)
		} else {
			blocked = n.askReader(ctx, &asked, model)
		}
		if len(blocked) == 0 {
			return nil
		}
		if sleep(ctx, 20*time.Millisecond) != nil {
			return blocked
		}
	}
}

// askReader lists what keeps the reader, which is another instance, from answering a sync. If
// asked is zero, it first asks through the store, and sets asked to the request's number.
func (n *Node) askReader(ctx context.Context, asked *int64, model string) (blocked models.Blocked) {
	report := n.Report()
	if *asked == 0 {
		number, err := n.Store.AskSync(ctx)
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
			blocked = append(blocked, behind.Reason)
		}
	}
	return blocked
}

// Settle returns once no change committed so far is still on its way to a model's keys. One that a
// switch holds back is not on its way.
func (n *Node) Settle(ctx context.Context, model string) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := error(nil)
		if _, paused := n.Catalog.Named(model).PausedBy(n.Store.Snapshot().Switches); !paused {
			err = n.awaitChanges(attempt, model)
		}
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}
