package store

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestASwitchIsInForceUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openNew(t)
		sw := models.Switch{
			Selector: models.Selector{Model: "user", Table: "users", Tenant: "7"},
			Setting:  models.Setting{Paused: true, TTL: models.Duration(time.Minute), RateLimit: 5},
			Reason:   "2027-01-02 09:34:51", ExpiresAt: new(now().Add(time.Second)),
		}
		want := sw
		want.ID = 1
		want.CreatedAt = now()
		require.NoError(t, s.AddSwitch(t.Context(), &sw))
		require.Equal(t, want, sw)
		go func() { _ = s.Watch(t.Context(), slog.New(slog.DiscardHandler)) }()

		time.Sleep(time.Second)
		require.Equal(t, models.Switches{want}, s.Snapshot().Switches)
		time.Sleep(SnapshotInterval)
		require.Empty(t, s.Snapshot().Switches)
		all, err := s.Switches(t.Context(), true, 0, 10)
		require.NoError(t, err)
		require.Equal(t, "expired", all[0].EndReason)
	})
}
