// Package refresh makes keys right: it claims them, loads their values from MySQL and publishes those,
// or deletes them, as each model's strategy says. Every call is safe to repeat, to reorder and to run
// late, because it learns from its input only which keys to look at.
package refresh

import (
	"context"
	"log/slog"
	"slices"

	"golang.org/x/time/rate"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Deps are what a Refresher works on.
type Deps struct {
	Catalog catalog.Catalog
	MySQL   *mysql.Primary
	Cache   *cache.Cache
	Owners  *ownership.Classifier
	Store   *store.Store
	Metrics *metrics.Metrics
	Log     *slog.Logger
}

// Refresher makes the keys of a catalog's models right. It is safe for concurrent use.
type Refresher struct {
	Deps
	byName map[string]*modelRefresher
	// scans bounds the keys that scans look at in a second.
	scans *rate.Limiter
}

// New returns the refresher of a catalog.
func New(deps Deps) *Refresher {
	r := &Refresher{Deps: deps, byName: map[string]*modelRefresher{}, scans: rate.NewLimiter(ScanRate, ScanStep)}
	shared := newConnections(deps.MySQL.Connections)
	tables := map[models.TableName]*tableSlots{}
	for _, m := range deps.Catalog {
		if tables[m.MainTable] == nil {
			tables[m.MainTable] = shared.newTableSlots()
		}
		r.byName[m.Name] = newModelRefresher(m, strategies[m.Strategy](&r.Deps, m), shared, tables[m.MainTable])
	}
	return r
}

// Current returns a model, or nil if this instance lacks it or the reader of the log runs another
// version of it.
func (r *Refresher) Current(model string) *catalog.Model {
	m := r.byName[model]
	running := r.Store.Snapshot().Fingerprints
	if m == nil || len(running) > 0 && running[model] != m.Fingerprint() {
		return nil
	}
	return m.Model
}

// BatchOf returns a batch of one model's keys. It sorts them in place.
func BatchOf(m *catalog.Model, keys []string) models.Batch {
	if len(keys) == 0 {
		return models.Batch{}
	}
	models.SortKeys(keys)
	work := models.Work{Scope: models.Scope{Model: m.Name}, Fingerprint: m.Fingerprint(), Targets: models.TargetsOf(slices.Compact(keys))}
	return models.Batch{Work: []models.Work{work}}
}

type workflowKey struct{}

// WithWorkflow names the workflow that asks for the work, which dead letters and rejects record.
func WithWorkflow(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, workflowKey{}, id)
}

func workflowOf(ctx context.Context) string {
	id, _ := ctx.Value(workflowKey{}).(string)
	return id
}
