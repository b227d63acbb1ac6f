package activities

import (
	"context"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/models"
)

// backfill fills a part of a backfill's keys. Unless it may evict others, it fails once Redis has no
// memory to spare.
func (a *Activities) backfill(ctx context.Context, batch models.Batch, evict bool) (models.Outcome, error) {
	if evict {
		return a.Fill(ctx, batch)
	}
	outcome, err := a.Fill(ctx, refresh.Sparingly(batch))
	if err == nil && outcome.Skipped > 0 {
		err = mysql.Fault("the backfill stopped, because Redis is near its maxmemory and would evict other keys; raise maxmemory, or allow that with --evict")
	}
	return outcome, err
}

const (
	// estimateSample is how many keys an estimate loads.
	estimateSample = 50
)

// EstimateBackfill says about how much memory a model's keys take, going by the first few.
func (a *Activities) EstimateBackfill(ctx context.Context, model string) (estimate models.MemoryEstimate, err error) {
	k := a.Catalog.Named(model)
	memory, err := a.Cache.Memory(ctx)
	if err != nil {
		return estimate, err
	}
	if memory.Limited {
		estimate.Spare = &memory.Spare
	}
	var keys []string
	for walk := (mysql.Walk{}); err == nil && len(keys) == 0 && !walk.Done; {
		keys, err = a.MySQL.Next(ctx, k, &walk, estimateSample)
	}
	groups, _ := mysql.Parse(k, keys)
	if err != nil || len(groups) == 0 {
		return estimate, err
	}
	sample := groups[0]
	sampledRows, err := a.MySQL.CountRows(ctx, k, sample)
	if err != nil {
		return estimate, err
	}
	rows, err := a.MySQL.Estimate(ctx, k)
	if err != nil {
		return estimate, err
	}
	findings, err := a.Examine(ctx, k, sample.Names, true)
	if err != nil {
		return estimate, err
	}
	count, bytes := int64(len(sample.Names)), int64(0)
	for _, f := range findings {
		bytes += int64(a.KeySize(k, f.Key, len(f.Truth), int(sampledRows/count)))
	}
	scale := float64(len(k.Keys)) * max(float64(rows)/float64(max(sampledRows, 1)), 1)
	estimate.Keys, estimate.Bytes = int64(scale*float64(count)), int64(scale*float64(bytes))
	return estimate, nil
}
