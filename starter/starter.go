// Package starter turns changes into workflows. Sources add dirty keys to a queue, which groups
// them into batches; each batch waits until its commits are visible, and then runs as a workflow.
// A ledger of unfinished work decides how far the checkpoint and freshness may move.
package starter

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/intake"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Deps are what a starter works with.
type Deps struct {
	Instance string
	Budget   config.Budget
	Sources  config.Sources
	Intake   *intake.Intake
	Catalog  catalog.Catalog
	MySQL    *mysql.Primary
	Cache    *cache.Cache
	Peers    *ownership.Peers
	Store    *store.Store
	Temporal client.Client
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	// FallbackAfter is how long Temporal may take no workflow before keys are deleted without it.
	FallbackAfter time.Duration
	// Discard deletes a batch's keys without Temporal.
	Discard func(context.Context, models.Batch) error
	// Sweep runs a sweep to its end.
	Sweep func(context.Context, store.Sweep) error
	// Duties run for as long as this instance is the reader.
	Duties []func(context.Context)
}

// A starter is one term as the reader of the log.
type starter struct {
	*Deps
	lease  *store.Lease
	byName map[string]*catalog.Model
	run    string // tells this term's workflow ids from those of the last

	ledger      ledger
	queue       *queue
	airspace    airspace
	lanes       lanes
	early       earlyDeletes
	debts       debts
	relay       relay
	signals     signals
	progress    progress
	launcher    launcher
	troubles    *troubles
	shards      shardWatch
	limiters    limiters
	checkpoints checkpoints
	fallback    atomic.Bool

	// work outlives the sources, so that what they have read can finish.
	work    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// drainTimeout bounds the wait for running workflows at shutdown. What is left is read again.
const drainTimeout = 8 * time.Second

func newStarter(deps *Deps, lease *store.Lease) *starter {
	s := &starter{Deps: deps, lease: lease, byName: map[string]*catalog.Model{}, run: strings.ToLower(rand.Text()[:4])}
	for _, m := range deps.Catalog {
		s.byName[m.Name] = m
	}
	s.work, s.stop = context.WithCancel(context.Background())
	s.queue = newQueue(&s.ledger, deps.Budget, func(b *batch) { s.workers.Go(func() { s.fly(s.work, b) }) })
	s.airspace.claims = func(model string) bool {
		return s.byName[model] != nil && !s.byName[model].OnlyDeletes()
	}
	s.progress.restore(lease.State.Report, deps.Catalog)
	s.relay.turn = semaphore.NewWeighted(1)
	s.signals.outbox = semaphore.NewWeighted(1)
	s.shards.known = lease.State.Shards
	s.troubles = newTroubles(deps.Log)
	s.troubles.set(readingLog, errStarting)
	s.debts.hold = s.ledger.hold(hold{blocks: freshness, what: "the reader to start"})
	return s
}

// serve runs until ctx ends or the lease is lost.
func (s *starter) serve(ctx context.Context) error {
	work := s.work
	sources, reading := errgroup.WithContext(ctx)
	sources.Go(func() error { return s.publish(reading) })
	sources.Go(func() error {
		if s.prepare(reading) != nil {
			return nil
		}
		s.workers.Go(func() { s.queue.dispatch(work) })
		var loops sync.WaitGroup
		for _, loop := range append([]func(context.Context){s.tail, s.relayQueued, s.sample, s.deleteEarly, s.sweep, s.watchTemporal, s.relayOutbox, s.releaseWaiting, s.purge, s.announce}, s.Duties...) {
			loops.Go(func() { loop(reading) })
		}
		loops.Wait()
		return nil
	})
	err := sources.Wait()
	if err == nil {
		err = s.drain(work)
	}
	s.stop()
	s.workers.Wait()
	return err
}

// prepare settles what this term owes for the time before it.
func (s *starter) prepare(ctx context.Context) error {
	err := s.persist(ctx, readingLog, func() error {
		recorded := s.Store.Snapshot().Fingerprints
		added := slices.DeleteFunc(slices.Clone(s.Catalog), func(m *catalog.Model) bool { return recorded[m.Name] != "" })
		stale, err := s.Peers.MayBeStale(ctx, added)
		if err != nil {
			return err
		}
		if err := s.Store.RecordModels(ctx, s.Catalog, stale); err != nil {
			return err
		}
		// Other deployments must know of this one before it writes a key. A full Redis takes neither.
		if err := s.Peers.Renew(ctx); err != nil && !cache.IsFull(err) {
			return err
		}
		return errors.Join(s.checkShards(ctx), s.begin(ctx))
	})
	if err == nil {
		s.troubles.set(readingLog, errStarting)
		s.mirrorDebts()
		s.ledger.release(s.debts.hold)
	}
	return err
}

func (s *starter) drain(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	s.lanes.hurry()
	if left := s.ledger.await(waiting, s.ledger.latest(), func(h *hold) bool { return h.blocks&checkpoint != 0 && !h.slow }); len(left) > 0 {
		s.Log.Warn("stopping with work unfinished; the next start reads it again", "waiting_for", left)
	}
	ctx, cancel = context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	s.checkpoints.savedAt = time.Time{}
	return errors.Join(s.finishRelayed(ctx), s.saveCheckpoint(ctx), s.lease.SaveReport(ctx, s.report()), s.lease.Release(ctx))
}

// policy is the catalog.Policy of the switches in force.
func (s *starter) policy(model string, table models.TableName, tenant []byte) (models.Override, bool) {
	return s.Store.Snapshot().Switches.Policy(model, table, tenant)
}
