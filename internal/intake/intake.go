// Package intake is the one way in for services' change signals. It reduces them to dirty keys,
// and makes those durable in the store, where the starter's relay finds them.
package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Intake takes signals. It is safe for concurrent use.
type Intake struct {
	Catalog catalog.Catalog
	MySQL   *mysql.Primary
	Store   *store.Store
	Metrics *metrics.Metrics
	Log     *slog.Logger
	// VersionWait is how long a signal may wait for its version.
	VersionWait time.Duration

	// listing keeps signals for tables that do not exist from taking more than one connection.
	listing sync.Mutex

	tables tables
	groups groups
	sizes  sizes
}

// parallel bounds one caller's lookups at a time.
const parallel = 4

// Accept returns once every change in body is durable. After a models.Invalid, none is.
func (in *Intake) Accept(ctx context.Context, body []byte) (models.Receipt, error) {
	signals, receipt, err := in.read(ctx, body)
	if errors.As(err, new(models.Invalid)) {
		in.count("rejected", 1)
	}
	if err == nil {
		err = in.commit(ctx, signals)
	}
	if err != nil {
		return models.Receipt{}, err
	}
	for _, signal := range signals {
		if signal.Duplicate {
			receipt.Duplicates = append(receipt.Duplicates, signal.ID)
			continue
		}
		receipt.Accepted++
		if signal.Waiting != nil {
			receipt.Waiting++
		}
		for _, dirtyKey := range signal.Dirtied {
			if isSweep(dirtyKey) && !slices.Contains(receipt.Unkeyed, dirtyKey.Scope.Model) {
				receipt.Unkeyed = append(receipt.Unkeyed, dirtyKey.Scope.Model)
			}
		}
	}
	return receipt, nil
}

// AcceptEach is Accept for bodies whose senders are gone. One that is invalid holds up no other:
// it is recorded as a reject, under the name that subject gives it, and returned as a refusal.
func (in *Intake) AcceptEach(ctx context.Context, kind string, bodies [][]byte, subject func(int) string) (refusals []error, err error) {
	signals, refusals := make([][]*store.Signal, len(bodies)), make([]error, len(bodies))
	err = each(ctx, len(bodies), func(ctx context.Context, i int) (err error) {
		if signals[i], _, err = in.read(ctx, bodies[i]); errors.As(err, new(models.Invalid)) {
			refusals[i] = err
			err = nil
		}
		return err
	})
	if err == nil {
		err = in.commit(ctx, slices.Concat(signals...))
	}
	if err != nil {
		return nil, err
	}
	var rejects []models.Reject
	for i, refusal := range refusals {
		if refusal != nil {
			rejects = append(rejects, models.Reject{Kind: kind, Subject: subject(i), Cause: refusal.Error()})
		}
	}
	in.count("rejected", len(rejects))
	if len(rejects) > 0 {
		in.Log.Error("signals were rejected; GET /v1/rejects lists them", "count", len(rejects), "first", rejects[0].Subject, "cause", rejects[0].Cause)
	}
	return refusals, in.Store.AddRejects(ctx, rejects)
}

// read reduces a body to signals. The receipt lacks what only the store can tell.
func (in *Intake) read(ctx context.Context, body []byte) (signals []*store.Signal, receipt models.Receipt, err error) {
	changes, err := parse(ctx, body)
	if err != nil {
		return nil, receipt, err
	}
	all, notes := make([]*store.Signal, len(changes)), make([]string, len(changes))
	err = each(ctx, len(changes), func(ctx context.Context, i int) (err error) {
		if all[i], notes[i], err = in.reduce(ctx, changes[i]); err != nil {
			return fmt.Errorf("change %d: %w", i+1, err)
		}
		return nil
	})
	if err != nil {
		return nil, receipt, err
	}
	in.sizes.mark(changes, all)
	signals = slices.DeleteFunc(all, func(s *store.Signal) bool { return s == nil })
	slices.Sort(notes)
	notes = slices.DeleteFunc(slices.Compact(notes), func(n string) bool { return n == "" })
	receipt.Ignored = len(changes) - len(signals)
	receipt.Notes = notes[:min(len(notes), maxNotes)]
	in.count("ignored", receipt.Ignored)
	return signals, receipt, in.admit(ctx, signals)
}

// parsing bounds the bytes that are being parsed at once. A wrong body can take fifty times its size.
var parsing = semaphore.NewWeighted(envelope.MaxBytes)

func parse(ctx context.Context, body []byte) ([]envelope.Change, error) {
	size := int64(min(len(body), envelope.MaxBytes))
	if err := parsing.Acquire(ctx, size); err != nil {
		return nil, err
	}
	defer parsing.Release(size)
	return envelope.Parse(body)
}

// maxNotes bounds the notes in a receipt.
const maxNotes = 20

func isSweep(dirtyKey models.DirtyKey) bool { return dirtyKey.Scope.Kind == models.Whole }

func (in *Intake) count(result string, n int) {
	in.Metrics.Signals.WithLabelValues(result).Add(float64(n))
}

func each(ctx context.Context, n int, do func(context.Context, int) error) error {
	if n == 1 {
		return do(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	stopped := ctx.Err()
	if err := group.Wait(); err != nil {
		return err
	}
	return stopped
}
