package testenv

import (
	"context"
	"time"
)

// LateTimer returns a context whose deadline passes while its Err stays nil. On a busy machine,
// every context with a deadline is like that for a moment.
func LateTimer(ctx context.Context, deadline time.Time) context.Context {
	return lateTimer{ctx, deadline}
}

type lateTimer struct {
	context.Context
	deadline time.Time
}

func (l lateTimer) Deadline() (time.Time, bool) { return l.deadline, true }
