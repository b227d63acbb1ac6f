package starter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
)

// The launcher keeps track of the workflows that the starter waits for.
type launcher struct {
	count atomic.Uint64
	// plainUntil is when to try search attributes again, after the namespace has refused them.
	plainUntil atomic.Int64

	mu       sync.Mutex
	launches map[*launch]struct{}
	finished time.Time // of the last workflow
}

type launch struct {
	since   time.Time
	started atomic.Bool
}

// A traffic is the launches at one moment.
type traffic struct {
	running int
	// stalled is how long workflows have been waiting with none finishing, and unstarted how long
	// the oldest that Temporal has not taken has waited.
	stalled, unstarted time.Duration
	finished           time.Time
}

func (l *launcher) traffic() traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := traffic{running: len(l.launches), finished: l.finished}
	for launch := range l.launches {
		if t.stalled = max(t.stalled, min(time.Since(launch.since), time.Since(l.finished))); !launch.started.Load() {
			t.unstarted = max(t.unstarted, time.Since(launch.since))
		}
	}
	return t
}

func (l *launcher) track() (*launch, func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.launches == nil {
		l.launches = map[*launch]struct{}{}
	}
	tracked := &launch{since: time.Now()}
	l.launches[tracked] = struct{}{}
	return tracked, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.launches, tracked)
		l.finished = time.Now()
	}
}

// runApply runs a batch's workflow to its end. One that is terminated or lost is started again.
func (s *starter) runApply(ctx context.Context, batch models.Batch, h *hold) error {
	options := s.options("apply", batch)
	options.EnableEagerStart = true
	s.ledger.amend(h, func(h *hold) { h.what = "workflow " + options.ID })
	tracked, done := s.launcher.track()
	defer done()
	for {
		var run client.WorkflowRun
		err := s.persist(ctx, usingTemporal, func() (err error) {
			run, err = s.start(ctx, options, models.ApplyWorkflow, batch, batch)
			tracked.started.Store(err == nil)
			return err
		})
		if err != nil {
			return err
		}
		if err = run.Get(ctx, nil); err == nil || temporal.Failed(err, models.DeadLettersError) || temporal.Failed(err, models.RefusedError) {
			return nil
		}
		_ = s.note(ctx, usingTemporal, err)
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// options describes a batch's workflow, so that the UI's list shows what it covers.
func (s *starter) options(kind string, batch models.Batch) client.StartWorkflowOptions {
	names, origin := batch.Models(), batch.Origin
	id, summary := kind+"-"+names[0], fmt.Sprintf("%d keys of %s", batch.Len(), strings.Join(names[:min(len(names), 4)], ", "))
	if len(names) > 1 {
		id += fmt.Sprintf("+%d", len(names)-1)
	}
	if batch.Len() == 1 {
		summary = fmt.Sprintf("%+.100q", batch.Work[0].Targets[0].Key)
	}
	if len(origin.Tables) > 0 {
		summary += " after " + strings.Join(origin.Tables[:min(len(origin.Tables), 3)], ", ")
	}
	if origin.To != "" {
		id, summary = id+"-"+origin.To, summary+" in "+origin.From+" to "+origin.To
	}
	return client.StartWorkflowOptions{
		ID:        s.Store.Deployment.WorkflowID(fmt.Sprintf("%s-%s%d", id, s.run, s.launcher.count.Add(1))),
		TaskQueue: s.Store.Deployment.TaskQueue(), WorkflowTaskTimeout: temporal.TaskTimeout,
		StaticSummary: strings.ToValidUTF8(summary[:min(len(summary), 300)], ""),
	}
}

// start starts a workflow, with search attributes from batch where the namespace has them.
func (s *starter) start(ctx context.Context, options client.StartWorkflowOptions, workflow string, batch models.Batch, input any) (client.WorkflowRun, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	attributed := time.Now().Unix() >= s.launcher.plainUntil.Load()
	if names := batch.Models(); attributed {
		updates := []sdk.SearchAttributeUpdate{sdk.NewSearchAttributeKeyKeywordList(models.ModelsAttribute).ValueSet(names[:min(len(names), 20)])}
		if tables := batch.Origin.Tables; len(tables) > 0 {
			updates = append(updates, sdk.NewSearchAttributeKeyKeywordList(models.TablesAttribute).ValueSet(tables[:min(len(tables), 12)]))
		}
		if batch.Origin.To != "" {
			updates = append(updates, sdk.NewSearchAttributeKeyKeyword(models.PositionAttribute).ValueSet(batch.Origin.To))
		}
		options.TypedSearchAttributes = sdk.NewSearchAttributes(updates...)
	}
	run, err := s.Temporal.ExecuteWorkflow(ctx, options, workflow, input)
	if _, refused := errors.AsType[*serviceerror.InvalidArgument](err); refused && attributed {
		s.launcher.plainUntil.Store(time.Now().Add(time.Minute).Unix())
		options.TypedSearchAttributes = sdk.SearchAttributes{}
		run, err = s.Temporal.ExecuteWorkflow(ctx, options, workflow, input)
	}
	if err != nil {
		return nil, fmt.Errorf("start a workflow in Temporal: %w", err)
	}
	s.Metrics.Workflows.WithLabelValues(workflow).Inc()
	return run, nil
}
