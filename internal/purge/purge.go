// Package purge calls the URLs that clear a changed key from HTTP caches.
package purge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	pageSize      = 200
	parallelCalls = 8
)

// ErrNoEntry is the error for a purge entry that this instance's config lacks.
var ErrNoEntry = errors.New("this worker's config has no such entry")

// Caller calls the URLs of the purges that the state lists as pending.
type Caller struct {
	Catalog catalog.Catalog
	Store   *store.Store
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// CallPage calls the URLs of a page of an entry's pending keys, and reports whether the page was
// full. After a Temporary failure it begins no more calls, and returns that.
func (c *Caller) CallPage(ctx context.Context, entry models.PurgeEntry) (more bool, err error) {
	m := c.Catalog.Named(entry.Model)
	if m == nil || entry.Index < 0 || entry.Index >= len(m.Purgers) {
		return false, ErrNoEntry
	}
	page, err := c.Store.PendingPurges(ctx, entry, pageSize)
	if err != nil {
		return false, err
	}
	answers := &answers{entry: entry}
	calls, going := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for _, pending := range page {
		calls.Go(func() error {
			if going.Err() != nil {
				return nil
			}
			err := call(ctx, m.Purgers[entry.Index], string(pending.RawKey))
			result := answers.add(pending, err)
			c.Metrics.Purges.WithLabelValues(m.Name, string(result)).Inc()
			if result == retried {
				return err
			}
			return nil
		})
	}
	_ = calls.Wait() // its error is among the answers
	err = c.record(ctx, answers)
	if len(answers.failed) > 0 {
		return false, answers.worst
	}
	return len(page) == pageSize, err
}

func (c *Caller) record(ctx context.Context, a *answers) error {
	if len(a.rejects) > 0 {
		c.Log.Error("purge calls were rejected; GET /v1/rejects lists them", "count", len(a.rejects), "first", a.rejects[0].Subject, "cause", a.rejects[0].Cause)
	}
	if err := c.Store.AddRejects(ctx, a.rejects); err != nil {
		return err
	}
	return c.Store.FinishPurges(ctx, a.done, a.failed)
}

// A result is what became of one call, as the metrics label it.
type result string

const (
	purged   result = "purged"
	retried  result = "retried"
	rejected result = "rejected"
)

// answers gathers what became of a page's calls.
type answers struct {
	entry models.PurgeEntry

	mu           sync.Mutex
	done, failed []store.PendingPurge
	rejects      []models.Reject
	worst        Temporary // the last failure, with the longest wait that any asked for
}

func (a *answers) add(pending store.PendingPurge, err error) result {
	a.mu.Lock()
	defer a.mu.Unlock()
	if failure, temporary := errors.AsType[Temporary](err); temporary {
		a.failed = append(a.failed, pending)
		a.worst = Temporary{failure.Err, max(failure.RetryAfter, a.worst.RetryAfter)}
		return retried
	}
	a.done = append(a.done, pending)
	if err == nil {
		return purged
	}
	a.rejects = append(a.rejects, models.Reject{Kind: "purge", Subject: fmt.Sprintf("%s for %+.200q", a.entry, pending.RawKey), Cause: err.Error()})
	return rejected
}
