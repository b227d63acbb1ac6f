package starter

import (
	"context"
	"sync"
	"time"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// A pulse wakes all who wait for something to change. Its owner's mutex guards it.
type pulse struct{ waiting chan struct{} }

func (p *pulse) fire() {
	if p.waiting != nil {
		close(p.waiting)
		p.waiting = nil
	}
}

// until waits for a condition, or for ctx to end. mu is held on the call, in done and on return.
func (p *pulse) until(ctx context.Context, mu *sync.Mutex, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.waiting == nil {
			p.waiting = make(chan struct{})
		}
		waiting := p.waiting
		mu.Unlock()
		select {
		case <-waiting:
		case <-ctx.Done():
		}
		mu.Lock()
	}
	return nil
}
