package starter

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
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

// What the starter may have trouble with.
const (
	readingLog       = "reading the binlog"
	askingMySQL      = "asking MySQL"
	askingRedis      = "asking Redis"
	usingTemporal    = "running workflows"
	savingState      = "using the state"
	savingCheckpoint = "saving the checkpoint"
)

// troubles are what is failing now. Each is logged when it starts and when it ends.
type troubles struct {
	mu     sync.Mutex
	byWhat map[string]error
	logged map[string]bool
	log    *slog.Logger
}

var errStarting = errors.New("starting")

func (t *troubles) set(what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byWhat == nil {
		t.byWhat, t.logged = map[string]error{}, map[string]bool{}
	}
	if t.byWhat[what] = err; err == nil {
		delete(t.byWhat, what)
	}
	switch failing := err != nil; {
	case errors.Is(err, errStarting):
	case failing && !t.logged[what]:
		t.logged[what] = true
		t.log.Warn(what+" fails, and will be tried again", "error", err)
	case !failing && t.logged[what]:
		t.logged[what] = false
		t.log.Info(what + " works again")
	}
}

func (t *troubles) list() (list []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, what := range slices.Sorted(maps.Keys(t.byWhat)) {
		list = append(list, what+": "+t.byWhat[what].Error())
	}
	return list
}

// note records how an attempt went, unless it was only cut short.
func (s *starter) note(ctx context.Context, what string, err error) error {
	if ctx.Err() == nil {
		s.troubles.set(what, err)
	}
	return err
}

// persist tries until it succeeds or ctx ends.
func (s *starter) persist(ctx context.Context, what string, try func() error) error {
	for pause := 50 * time.Millisecond; s.note(ctx, what, try()) != nil; pause = min(2*pause, time.Second) {
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}
