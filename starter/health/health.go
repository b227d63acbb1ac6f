// Package health records the faults that hold up every model. While there is one, the service is
// not ready.
package health

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unstale/unstale/client/shared/deadline"
	"github.com/unstale/unstale/internal/wait"
)

// Task is something that the starter does again and again, and that can fail.
type Task string

// The tasks, as the status and the log name them.
const (
	ReadingLog       Task = "reading the binlog"
	RelayingOutbox   Task = "relaying the outbox"
	AwaitingVersions Task = "waiting for signals' versions"
	AskingMySQL      Task = "asking MySQL"
	AskingRedis      Task = "asking Redis"
	RunningWorkflows Task = "running workflows"
	UsingState       Task = "using the state"
	SavingReport     Task = "saving the status"
	SavingCheckpoint Task = "saving the checkpoint"
)

// ErrStarting makes the service unready without a line in the log.
var ErrStarting = errors.New("starting")

// Health is the tasks that are failing now. Each is logged when it starts to fail, and when it ends.
type Health struct {
	log *slog.Logger

	mu     sync.Mutex
	errors map[Task]error
	logged map[Task]bool
	// retrying counts the calls of RetryForever that have failed. Another call's success does not end their fault.
	retrying map[Task]int
}

// New returns a Health with no faults.
func New(log *slog.Logger) *Health {
	return &Health{log: log, errors: map[Task]error{}, logged: map[Task]bool{}, retrying: map[Task]int{}}
}

// Set records a task's fault or, given nil, that it works.
func (h *Health) Set(task Task, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil:
		h.errors[task] = err
		if !h.logged[task] && !errors.Is(err, ErrStarting) {
			h.logged[task] = true
			h.log.Warn(string(task)+" fails, and will be tried again", "error", err)
		}
	case h.retrying[task] == 0:
		delete(h.errors, task)
		if h.logged[task] {
			h.logged[task] = false
			h.log.Info(string(task) + " works again")
		}
	}
}

// Note is Set, unless the end of ctx has cut the try short. It returns err.
func (h *Health) Note(ctx context.Context, task Task, err error) error {
	if deadline.Err(ctx) == nil {
		h.Set(task, err)
	}
	return err
}

// RetryForever calls try until it succeeds. It fails only when ctx ends.
func (h *Health) RetryForever(ctx context.Context, task Task, try func() error) error {
	err := try()
	if err != nil {
		h.countRetrying(task, 1)
		for number := range wait.Backoff(ctx, 50*time.Millisecond, time.Second) {
			if number > 1 {
				err = try()
			}
			if h.Note(ctx, task, err) == nil {
				break
			}
		}
		h.countRetrying(task, -1)
	}
	if err != nil {
		return ctx.Err()
	}
	return h.Note(ctx, task, nil)
}

func (h *Health) countRetrying(task Task, change int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retrying[task] += change
}

// Problems lists each failing task with its error.
func (h *Health) Problems() (problems []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, task := range slices.Sorted(maps.Keys(h.errors)) {
		problems = append(problems, string(task)+": "+h.errors[task].Error())
	}
	return problems
}
