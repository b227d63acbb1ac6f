package audit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models/catalog"
)

// slowCheck is how long the check of one model may delay that of the next.
const slowCheck = time.Second

// A round is checks that have been started. It waits for them, and returns all their errors.
type round func() error

func failedRound(err error) round { return func() error { return err } }

// runRounds starts a round after each interval, whether or not the earlier ones have ended.
func runRounds(ctx context.Context, interval time.Duration, start func(context.Context) round, report func(error)) {
	var rounds sync.WaitGroup
	defer rounds.Wait()
	wait.Every(ctx, interval, func() {
		finish := start(ctx)
		rounds.Go(func() {
			if err := finish(); err != nil {
				report(err)
			}
		})
	})
}

// checks runs at most one check of each model at a time.
type checks struct {
	running sync.Map // of models' names
}

// start checks the models one after another, which spares MySQL. A check that is slow goes on beside
// the later ones, and its model is left out of other rounds until it ends.
func (c *checks) start(ctx context.Context, all []*catalog.Model, check func(*catalog.Model) error) round {
	var started sync.WaitGroup
	errs := make([]error, len(all))
	for i, m := range all {
		if _, running := c.running.LoadOrStore(m.Name, true); running {
			continue
		}
		done := make(chan struct{})
		started.Go(func() {
			defer close(done)
			defer c.running.Delete(m.Name)
			if err := check(m); err != nil {
				errs[i] = fmt.Errorf("%s: %w", m.Name, err)
			}
		})
		wait.For(ctx, done, slowCheck)
	}
	return func() error {
		started.Wait()
		return errors.Join(errs...)
	}
}
