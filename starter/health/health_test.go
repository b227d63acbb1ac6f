package health

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func TestACallThatItsCallersDeadlineEndedIsNoFault(t *testing.T) {
	h := New(slog.New(slog.DiscardHandler))
	require.Error(t, h.Note(testenv.LateTimer(t.Context(), time.Now()), AskingRedis, os.ErrDeadlineExceeded))
	require.Empty(t, h.Problems(), "a sync with a short timeout has made the service unready")

	require.Error(t, h.Note(t.Context(), AskingRedis, os.ErrDeadlineExceeded))
	require.Equal(t, []string{"asking Redis: i/o timeout"}, h.Problems())
}

func TestAFaultLastsUntilItsOwnRetrySucceedsAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		h, mended := New(slog.New(slog.NewTextHandler(&log, nil))), time.Now().Add(time.Minute)
		time.AfterFunc(time.Second, func() {
			h.Set(UsingState, nil) // another call has worked
			require.Equal(t, []string{"using the state: disk full"}, h.Problems())
		})
		require.NoError(t, h.RetryForever(t.Context(), UsingState, func() error {
			if time.Now().Before(mended) {
				return errors.New("disk full")
			}
			return nil
		}))
		require.Empty(t, h.Problems())
		require.Equal(t, 1, strings.Count(log.String(), "fails"))
		require.Equal(t, 1, strings.Count(log.String(), "works again"))
	})
}

func TestRetryingEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := New(slog.New(slog.DiscardHandler)).RetryForever(ctx, AskingMySQL, func() error { return errors.New("down") })
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
