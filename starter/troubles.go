package starter

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/client/shared/deadline"
)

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
	// stuck counts the work that is being tried again. The success of other work does not end its trouble.
	stuck map[string]int
	log   *slog.Logger
}

var errStarting = errors.New("starting")

func newTroubles(log *slog.Logger) *troubles {
	return &troubles{byWhat: map[string]error{}, logged: map[string]bool{}, stuck: map[string]int{}, log: log}
}

func (t *troubles) stick(what string, change int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stuck[what] += change
}

func (t *troubles) set(what string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && t.stuck[what] > 0 {
		return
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
	if deadline.Err(ctx) == nil {
		s.troubles.set(what, err)
	}
	return err
}

// persist tries until it succeeds or ctx ends.
func (s *starter) persist(ctx context.Context, what string, try func() error) error {
	err := try()
	if err != nil {
		s.troubles.stick(what, 1)
		for pause := 50 * time.Millisecond; s.note(ctx, what, err) != nil && sleep(ctx, pause) == nil; pause = min(2*pause, time.Second) {
			err = try()
		}
		s.troubles.stick(what, -1)
	}
	if s.note(ctx, what, err) != nil {
		return ctx.Err()
	}
	return nil
}
