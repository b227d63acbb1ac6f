package activities

import (
	"context"
	"errors"
	"slices"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/models"
)

// About what Redis spends, in bytes, on a key with a TTL beside its name and value, and on a member
// of a large collection.
const (
	keyOverhead = 64
	memberSize  = 100
)

var errNoRoom = errors.New("the cache has no memory to spare")

// sparingly returns a batch that fills absent keys only while Redis has memory to spare.
func sparingly(batch models.Batch) models.Batch {
	batch.Work = slices.Clone(batch.Work)
	for i := range batch.Work {
		if batch.Work[i].Size == models.Ordinary {
			batch.Work[i].Size = models.Large
		}
	}
	return batch
}

// refreshSparingly refreshes the targets that are cached, and fills the others if that evicts nothing.
func (a *Activities) refreshSparingly(ctx context.Context, k *keeper, targets models.Targets, o options) (tally, error) {
	memory, err := a.Cache.Memory(ctx)
	if err != nil {
		return tally{}, err
	}
	o.onlyCached = memory.Limited
	total, err := a.refreshPart(ctx, k, targets, o)
	if err != nil || memory.Spare == 0 || len(total.skipped) == 0 {
		return total, err
	}
	o.onlyCached, o.sparing = false, true
	filled, err := a.refreshPart(ctx, k, models.TargetsOf(total.skipped), o)
	if errors.Is(err, errNoRoom) {
		_, err = a.Cache.Delete(ctx, total.skipped) // their claims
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
	// Each of the model's turns may be about to write as much, and Redis holds it twice meanwhile.
	memory, err := c.Memory(ctx)
	if err == nil && memory.Limited && memory.Free < int64(2*turnsPerModel*bytes) {
		return errNoRoom
	}
	return err
}
