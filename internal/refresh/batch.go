package refresh

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/models"
)

const (
	// keysAtOnce bounds the keys of one batch that are being worked on, and so the memory of their rows.
	// It is as many as one model can have in its running chunks.
	keysAtOnce = slotsPerModel * ChunkKeys
	// liftAfter is how long a batch may go without finishing any Work before that bound is lifted, so
	// that Work which hangs does not hold up the rest.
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
			keys := int64(min(len(work.Targets), keysAtOnce))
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
