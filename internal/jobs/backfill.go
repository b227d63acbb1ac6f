package jobs

import (
	"context"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// backfill caches every row of a model.
type backfill struct{}

func (backfill) phases(task models.Task, _ *catalog.Model) []phase {
	if task.DryRun { // it only estimates, which was done before it began, and its task lists no keys
		return []phase{keysPhase}
	}
	return []phase{mysqlPhase}
}

// handle fails once Redis has no memory to spare, unless the backfill may evict other keys.
func (backfill) handle(ctx context.Context, h *handler) error {
	if h.page.Evict {
		return h.write(ctx, h.Fill)
	}
	return h.write(ctx, func(ctx context.Context, batch models.Batch) (models.Outcome, error) {
		outcome, err := h.Fill(ctx, refresh.Sparingly(batch))
		if err == nil && outcome.Skipped > 0 {
			err = mysql.Fault("the backfill stopped, because Redis is near its maxmemory and would evict other keys; raise maxmemory, or allow that with --evict")
		}
		return outcome, err
	})
}

// estimateSample is how many keys an estimate loads.
const estimateSample = 50

// EstimateBackfill says about how much memory a model's keys take, going by the first few.
func (r *Runner) EstimateBackfill(ctx context.Context, model string) (estimate models.MemoryEstimate, err error) {
	m := r.Catalog.Named(model)
	memory, err := r.Cache.Memory(ctx)
	if err != nil {
		return estimate, err
	}
	if memory.Limited {
		estimate.Spare = &memory.Spare
	}
	var keys []string
	for walk := (mysql.Walk{}); err == nil && len(keys) == 0 && !walk.Done; {
		keys, err = r.MySQL.Next(ctx, m, &walk, estimateSample)
	}
	groups, _ := mysql.Parse(m, keys)
	if err != nil || len(groups) == 0 {
		return estimate, err
	}
	sample := groups[0]
	sampledRows, err := r.MySQL.CountRows(ctx, m, sample)
	if err != nil {
		return estimate, err
	}
	rows, err := r.MySQL.Estimate(ctx, m)
	if err != nil {
		return estimate, err
	}
	findings, err := r.Examine(ctx, m, sample.Names, true)
	if err != nil {
		return estimate, err
	}
	count := int64(len(sample.Names))
	var bytes int64
	for _, f := range findings {
		bytes += int64(r.KeySize(m, f.Key, len(f.Truth), int(sampledRows/count)))
	}
	scale := float64(len(m.Keys)) * max(float64(rows)/float64(max(sampledRows, 1)), 1)
	estimate.Keys = int64(scale * float64(count))
	estimate.Bytes = int64(scale * float64(bytes))
	return estimate, nil
}
