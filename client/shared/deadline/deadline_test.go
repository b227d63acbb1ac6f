package deadline

import (
	"context"
	"errors"
	"testing"
	"time"
)

// lateTimer is a context with a deadline whose timer never fires.
type lateTimer struct {
	context.Context
	at time.Time
}

func (c lateTimer) Deadline() (time.Time, bool) { return c.at, true }

func TestErrDoesNotWaitForTheTimer(t *testing.T) {
	canceled, cancel := context.WithCancel(context.Background())
	cancel()
	past := time.Now()
	future := time.Now().Add(time.Hour)
	for name, test := range map[string]struct {
		ctx  context.Context
		want error
	}{
		"no deadline":    {context.Background(), nil},
		"time left":      {lateTimer{context.Background(), future}, nil},
		"time is up":     {lateTimer{context.Background(), past}, context.DeadlineExceeded},
		"canceled first": {lateTimer{canceled, past}, context.Canceled},
	} {
		if got := Err(test.ctx); !errors.Is(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
