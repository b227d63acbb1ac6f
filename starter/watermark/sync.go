package watermark

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/unstale/unstale/client/shared/deadline"
	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/starter/pending"
)

// Sync returns nothing once all that is committed now is in the cache of a model or, given none, of
// all. Otherwise it says what it was waiting for, when ctx ends or it is worth starting again.
func (p *Progress) Sync(ctx context.Context, model string) (waitingFor []string) {
	starting := func(w pending.Work) bool { return w.Model == "" && w.Stale == pending.Unknown }
	if left := p.Pending.Await(ctx, starting); len(left) > 0 {
		return left
	}
	last, err := p.awaitHandedOn(ctx, model)
	if err != nil {
		return []string{err.Error()}
	}
	unfinished := func(w pending.Work) bool { return w.Delays(model) && w.Stale <= last }
	if left := p.Pending.Await(ctx, unfinished); len(left) > 0 {
		return left
	}
	// Looking at Redis last catches a restart that undid the work, and makes its sweep pending.
	if err := p.Cache.Verify(ctx); err != nil {
		return []string{err.Error()}
	}
	return p.Pending.Await(ctx, unfinished)
}

// awaitHandedOn waits until the feeds have handed on all of a model's changes that are committed
// now, and returns the last batch that has any.
func (p *Progress) awaitHandedOn(ctx context.Context, model string) (pending.Seq, error) {
	start := time.Now()
	w, err := p.markWhole(ctx, model, start)
	if err != nil {
		return 0, err
	}
	for ctx.Err() == nil {
		reaching, cancel := context.WithTimeout(ctx, tick)
		err = p.awaitReached(reaching, w)
		cancel()
		if err == nil {
			return w.seq, nil
		}
		// A failover or a reset can put the watermark out of reach. A later one serves as well.
		if later := p.latestReached(); later != nil && later.delayOf(model).Since.After(start) {
			return later.seq, nil
		}
	}
	return 0, cmp.Or(err, ctx.Err())
}

// markWhole sets a watermark that leaves out none of a model's changes from before start.
func (p *Progress) markWhole(ctx context.Context, model string, start time.Time) (*watermark, error) {
	var delayed error
	for range wait.Backoff(ctx, 25*time.Millisecond, 25*time.Millisecond) {
		w, err := p.mark(ctx)
		if err != nil && delayed != nil && deadline.Err(ctx) != nil {
			break
		}
		if err != nil {
			return nil, err
		}
		delay := w.delayOf(model)
		if !delay.Since.Before(start) {
			return w, nil
		}
		delayed = errors.New(delay.Reason)
	}
	return nil, delayed
}

func (p *Progress) latestReached() *watermark {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.freshness.latestBefore(pending.None)
}
