// Package deadline tells whether a context has ended, without waiting for its timer.
package deadline

import (
	"context"
	"time"
)

// Err is ctx.Err, but is never nil once the deadline has passed. A socket or a server that was
// given the deadline can act on it before the context's own timer fires, so use this to ask
// whether a call failed only because its time was up.
func Err(ctx context.Context) error {
	if at, has := ctx.Deadline(); has && ctx.Err() == nil && !time.Now().Before(at) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
