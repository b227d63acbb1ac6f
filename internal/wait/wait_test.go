package wait

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASleepOfNoTimeStillReportsAnEndedContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, Sleep(ctx, 0))
	cancel()
	for d := range time.Duration(100) {
		require.ErrorIs(t, Sleep(ctx, -d), context.Canceled)
	}
}

func TestBackoffDoublesUpToItsLimitAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		start := time.Now()
		var seconds []float64
		for range Backoff(ctx, time.Second, 3*time.Second) {
			seconds = append(seconds, time.Since(start).Seconds())
		}
		require.Equal(t, []float64{0, 1, 3, 6, 9}, seconds)
	})
}

func TestAWaitEndsWithItsConditionOrItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var changed Cond
		ready := false
		time.AfterFunc(time.Minute, func() {
			mu.Lock()
			defer mu.Unlock()
			ready = true
			changed.Broadcast()
		})
		start := time.Now()
		mu.Lock()
		defer mu.Unlock()
		require.False(t, changed.Within(t.Context(), time.Second, &mu, func() bool { return ready }))
		require.True(t, changed.Within(t.Context(), time.Hour, &mu, func() bool { return ready }))
		require.Equal(t, time.Minute, time.Since(start))
	})
}
