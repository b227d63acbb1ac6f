package refresh

import (
	"context"
	"errors"
	"slices"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// About what Redis spends, in bytes, on a key with a TTL beside its name and value, and on a member
// of a large collection.
const (
	keyOverhead = 64
	memberSize  = 100
)

var errNoRoom = errors.New("the cache has no memory to spare")

// Sparingly returns a batch that fills absent keys only while Redis has memory to spare.
func Sparingly(batch models.Batch) models.Batch {
	batch.Work = slices.Clone(batch.Work)
	for i := range batch.Work {
		if batch.Work[i].Size == models.Ordinary {
			batch.Work[i].Size = models.Large
		}
	}
	return batch
}

// refreshSparingly refreshes the targets that are cached, and fills the others if that evicts nothing.
func (r *Refresher) refreshSparingly(ctx context.Context, m *modelRefresher, targets models.Targets, o options) (results, error) {
	memory, err := r.Cache.Memory(ctx)
	if err != nil {
		return results{}, err
	}
	o.onlyCached = memory.Limited
	total, err := r.refreshChunk(ctx, m, targets, o)
	if err != nil || memory.Spare == 0 || len(total.skipped) == 0 {
		return total, err
	}
	o.onlyCached = false
	o.sparing = true
	filled, err := r.refreshChunk(ctx, m, models.TargetsOf(total.skipped), o)
	if errors.Is(err, errNoRoom) {
		_, err = r.Cache.Delete(ctx, total.skipped) // their claims
		return total, err
	}
	total.Skipped, total.skipped = 0, nil
	total.add(filled)
	return total, err
}

// checkRoom returns errNoRoom if a sparing refresh should not write so many bytes more.
func (o options) checkRoom(ctx context.Context, c *cache.Cache, bytes int) error {
	if !o.sparing || bytes == 0 {
		return nil
	}
	// Each of the model's slots may be about to write as much, and Redis stores it twice meanwhile.
	memory, err := c.Memory(ctx)
	if err == nil && memory.Limited && memory.Free < int64(2*slotsPerModel*bytes) {
		return errNoRoom
	}
	return err
}

// A memberSizer is a strategy whose values take more memory than their JSON does.
type memberSizer interface {
	extraSize(key string, members int) int
}

// KeySize is about what Redis spends on a key whose value, as JSON, has that size and comes from so many rows.
func (r *Refresher) KeySize(m *catalog.Model, key string, jsonSize, rows int) int {
	const fence = len(`{"fence":"0123456789abcdef01234567.","data":}`)
	size := keyOverhead + len(key) + fence + jsonSize
	if sizer, ok := r.byName[m.Name].strategy.(memberSizer); ok {
		size += sizer.extraSize(key, rows)
	}
	return size
}
