// Package wait has the ways in which goroutines wait: for a time, between tries, and for a condition.
package wait

import (
	"context"
	"iter"
	"sync"
	"time"
)

// Sleep returns after d, or with the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	// Timers that are due at once can crash the race detector in a synctest bubble (golang/go#78156).
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// For returns when done is closed, limit has passed or ctx ends.
func For(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	select {
	case <-ctx.Done():
	case <-done:
	case <-time.After(limit):
	}
}

// Every calls do after each interval, until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for Sleep(ctx, interval) == nil {
		do()
	}
}

// Backoff yields the number of each try, from 1. The first try comes at once. The pause before each
// later one doubles, from first up to longest. The loop ends when ctx does.
func Backoff(ctx context.Context, first, longest time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		pause := first
		for try := 1; yield(try) && Sleep(ctx, pause) == nil; try++ {
			pause = min(2*pause, longest)
		}
	}
}

// Cond is a sync.Cond whose waits end with a context. The mutex of its owner guards it, and the zero
// value is ready to use.
type Cond struct{ changed chan struct{} }

// Broadcast makes every waiter test its condition again.
func (c *Cond) Broadcast() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// Until waits until done is true, or ctx ends. mu is held on the call, in done and on return.
func (c *Cond) Until(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		mu.Lock()
	}
	return nil
}

// Within is Until, for no longer than limit. It reports whether done became true.
func (c *Cond) Within(ctx context.Context, limit time.Duration, mu *sync.Mutex, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return c.Until(ctx, mu, done) == nil
}
