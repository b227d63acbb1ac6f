package test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func equal[T comparable](what string, want, got T) error {
	if got != want {
		return fmt.Errorf("%s is %v, not %v", what, got, want)
	}
	return nil
}

func (w *world) eventually(try func() error) {
	w.t.Helper()
	testenv.Eventually(w.t, try)
}

// background runs do again and again until the returned function is called.
func (w *world) background(do func(i int) error) (stop func()) {
	var stopped atomic.Bool
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && !stopped.Load(); i++ {
			err = do(i)
		}
		done <- err
	}()
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		require.NoError(w.t, <-done)
	})
	w.t.Cleanup(stop)
	return stop
}

// every is background, at a steady rate. It makes the load of a test; nothing waits for its pauses.
func (w *world) every(interval time.Duration, do func(i int) error) (stop func()) {
	ticks := time.Tick(interval)
	return w.background(func(i int) error {
		<-ticks
		return do(i)
	})
}
