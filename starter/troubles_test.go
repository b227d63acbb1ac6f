package starter

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func TestACallThatItsCallersDeadlineEndedIsNoTrouble(t *testing.T) {
	s := &starter{troubles: newTroubles(slog.New(slog.DiscardHandler))}
	require.Error(t, s.note(testenv.LateTimer(t.Context(), time.Now()), askingRedis, os.ErrDeadlineExceeded))
	require.Empty(t, s.troubles.list(), "a sync with a short timeout has made the service unready")

	require.Error(t, s.note(t.Context(), askingRedis, os.ErrDeadlineExceeded))
	require.Equal(t, []string{"asking Redis: i/o timeout"}, s.troubles.list())
}
