package watermark

import (
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/starter/pending"
)

// commitTimeout bounds one round of commits.
const commitTimeout = 3 * time.Second

// Checkpointer tells the feeds which work is safe.
type Checkpointer struct {
	Pending *pending.Tracker
	Feeds   []Feed
}

// Run commits a few times a second, until ctx ends.
func (c *Checkpointer) Run(ctx context.Context) {
	wait.Every(ctx, tick/2, func() { _ = c.Commit(ctx) }) // each feed reports its own faults
}

// Commit tells every feed once.
func (c *Checkpointer) Commit(ctx context.Context) (err error) {
	for _, feed := range c.Feeds {
		committing, cancel := context.WithTimeout(ctx, commitTimeout)
		err = errors.Join(err, feed.Commit(committing, c.Pending.SafeBefore()))
		cancel()
	}
	return err
}
