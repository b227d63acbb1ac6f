package activities

import (
	"context"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/models/keys"
)

// backfill fills a part of a backfill's keys. Unless it may evict others, it fails once Redis has no
// memory to spare.
func (a *Activities) backfill(ctx context.Context, batch models.Batch, evict bool) (models.Outcome, error) {
	if evict {
		return a.apply(ctx, batch, true)
	}
	outcome, err := a.apply(ctx, sparingly(batch), true)
	if err == nil && outcome.Skipped > 0 {
		err = mysql.Fault("the backfill stopped, because Redis is near its maxmemory and would evict other keys; raise maxmemory, or allow that with --evict")
	}
	return outcome, err
}

const (
	// estimateSample is how many keys an estimate loads.
	estimateSample = 50
	// packedMembers is the size up to which Redis, by default, stores a collection as compactly as text.
	packedMembers = 128
	// packedIntegers is the same for a set of integers.
	packedIntegers = 512
)

// EstimateBackfill says about how much memory a model's keys take, going by the first few.
func (a *Activities) EstimateBackfill(ctx context.Context, model string) (estimate models.MemoryEstimate, err error) {
	k := a.keepers[model]
	memory, err := a.Cache.Memory(ctx)
	if err != nil {
		return estimate, err
	}
	if memory.Limited {
		estimate.Spare = &memory.Spare
	}
	var keys []string
	for walk := (mysql.Walk{}); err == nil && len(keys) == 0 && !walk.Done; {
		keys, err = a.MySQL.Next(ctx, k.Model, &walk, estimateSample)
	}
	groups, _ := mysql.Parse(k.Model, keys)
	if err != nil || len(groups) == 0 {
		return estimate, err
	}
	sample := groups[0]
	sampledRows, err := a.MySQL.CountRows(ctx, k.Model, sample)
	if err != nil {
		return estimate, err
	}
	rows, err := a.MySQL.Estimate(ctx, k.Model)
	if err != nil {
		return estimate, err
	}
	findings, err := a.examineAll(ctx, k, sample.Names, true)
	if err != nil {
		return estimate, err
	}
	count, bytes := int64(len(sample.Names)), int64(0)
	for _, f := range findings {
		bytes += int64(keySize(k.Model, f.Key, len(f.truth), int(sampledRows/count)))
	}
	scale := float64(len(k.Keys)) * max(float64(rows)/float64(max(sampledRows, 1)), 1)
	estimate.Keys, estimate.Bytes = int64(scale*float64(count)), int64(scale*float64(bytes))
	return estimate, nil
}

// keySize is about what Redis spends on a key whose value, as JSON, has that size and comes from so many rows.
func keySize(m *catalog.Model, key string, jsonSize, rows int) int {
	const fence = len(`{"fence":"0123456789abcdef01234567.","data":}`)
	size := keyOverhead + len(key) + fence + jsonSize
	if m.MemberTemplate == nil {
		return size
	}
	size += keyOverhead + len(cache.SideKey(key))
	packed := packedMembers
	if first := m.MemberTemplate.Columns[0]; m.Strategy == catalog.Set && first.Kind == keys.Integer && m.Member == "{"+first.Name+"}" {
		packed = packedIntegers
	}
	if rows > packed {
		size += rows * memberSize
	}
	return size
}
