// Package launcher starts the workflows that apply changes, waits for them, and finds out from
// Temporal why one is not getting on.
package launcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/temporal"
	"github.com/unstale/unstale/models"
)

// Launcher runs one deployment's workflows. It is safe for concurrent use.
type Launcher struct {
	temporal   client.Client
	deployment models.Deployment
	metrics    *metrics.Metrics
	// fallbackAfter is how long Temporal may leave a workflow waiting before it counts as out.
	fallbackAfter time.Duration

	idPrefix string // tells this launcher's workflow ids from those of the last
	idCount  atomic.Uint64
	running  atomic.Int64
	// plainUntil is when to try search attributes again, after the namespace has refused them.
	plainUntil atomic.Int64

	mu         sync.Mutex
	aggregates map[string]*aggregate // by model
}

// New returns a launcher.
func New(temporal client.Client, deployment models.Deployment, metrics *metrics.Metrics, fallbackAfter time.Duration) *Launcher {
	return &Launcher{
		temporal: temporal, deployment: deployment, metrics: metrics, fallbackAfter: fallbackAfter,
		idPrefix: strings.ToLower(rand.Text()[:4]), aggregates: map[string]*aggregate{},
	}
}

// Running counts the workflows of changes that are being started or waited for.
func (l *Launcher) Running() int { return int(l.running.Load()) }

// options describes a batch's workflow, so that the UI's list shows what it covers.
func (l *Launcher) options(kind string, batch models.Batch) client.StartWorkflowOptions {
	names, origin := batch.Models(), batch.Origin
	id := kind + "-" + names[0]
	summary := fmt.Sprintf("%d keys of %s", batch.Len(), strings.Join(names[:min(len(names), 4)], ", "))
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
		id += "-" + origin.To
		summary += " in " + origin.From + " to " + origin.To
	}
	return l.named(fmt.Sprintf("%s-%s%d", id, l.idPrefix, l.idCount.Add(1)), summary)
}

func (l *Launcher) named(name, summary string) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID: l.deployment.WorkflowID(name), TaskQueue: l.deployment.TaskQueue(), WorkflowTaskTimeout: temporal.TaskTimeout,
		StaticSummary: strings.ToValidUTF8(summary[:min(len(summary), 300)], ""),
	}
}

// startTimeout bounds one try to start a workflow.
const startTimeout = 5 * time.Second

// start starts a workflow, with search attributes from batch where the namespace has them.
func start[Input any](ctx context.Context, l *Launcher, options client.StartWorkflowOptions, workflow string, batch models.Batch, input Input) (client.WorkflowRun, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	attributed := time.Now().Unix() >= l.plainUntil.Load()
	if attributed {
		options.TypedSearchAttributes = searchAttributes(batch)
	}
	run, err := l.temporal.ExecuteWorkflow(ctx, options, workflow, input)
	if _, refused := errors.AsType[*serviceerror.InvalidArgument](err); refused && attributed {
		l.plainUntil.Store(time.Now().Add(time.Minute).Unix())
		options.TypedSearchAttributes = sdk.SearchAttributes{}
		run, err = l.temporal.ExecuteWorkflow(ctx, options, workflow, input)
	}
	if err != nil {
		return nil, fmt.Errorf("start a workflow in Temporal: %w", err)
	}
	l.metrics.Workflows.WithLabelValues(workflow).Inc()
	return run, nil
}

func searchAttributes(batch models.Batch) sdk.SearchAttributes {
	names := batch.Models()
	updates := []sdk.SearchAttributeUpdate{sdk.NewSearchAttributeKeyKeywordList(models.ModelsAttribute).ValueSet(names[:min(len(names), 20)])}
	if tables := batch.Origin.Tables; len(tables) > 0 {
		updates = append(updates, sdk.NewSearchAttributeKeyKeywordList(models.TablesAttribute).ValueSet(tables[:min(len(tables), 12)]))
	}
	if batch.Origin.To != "" {
		updates = append(updates, sdk.NewSearchAttributeKeyKeyword(models.PositionAttribute).ValueSet(batch.Origin.To))
	}
	return sdk.NewSearchAttributes(updates...)
}
