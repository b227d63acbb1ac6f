package refresh

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
)

const (
	// keysPerWork is the most keys that one Work has in its running chunks.
	keysPerWork = slotsPerModel * ChunkKeys
	// keysAtOnce bounds the keys of one batch that are being worked on, and so the memory of their rows.
	keysAtOnce = keysPerWork
	// liftAfter is how long no Work may finish before that bound is lifted. Those that hang then delay
	// the rest no longer, however many they are.
	liftAfter = 250 * time.Millisecond
)

// eachWork runs a batch's Work side by side, so that none waits for another model's unless the batch
// is large. It returns their sum, and the error of the first that failed.
func eachWork(ctx context.Context, batch models.Batch, do func(models.Work) (models.Applied, error)) (total models.Applied, err error) {
	parts := make([]models.Applied, len(batch.Work))
	room := semaphore.NewWeighted(keysAtOnce)
	bounded, lift := context.WithCancel(ctx)
	defer lift()
	stalled := time.AfterFunc(liftAfter, lift)
	defer stalled.Stop()
	var group errgroup.Group
	for i, work := range batch.Work {
		group.Go(func() (err error) {
			keys := int64(min(len(work.Targets), keysPerWork))
			if room.Acquire(bounded, keys) == nil {
				defer room.Release(keys)
				defer stalled.Reset(liftAfter)
			}
			parts[i], err = do(work)
			return err
		})
	}
	err = group.Wait()
	for _, part := range parts {
		total.Add(part.Outcome)
		total.Unfinished = append(total.Unfinished, part.Unfinished...)
		total.Slow = append(total.Slow, part.Slow...)
		total.LongestLoad = max(total.LongestLoad, part.LongestLoad)
	}
	return total, err
}
