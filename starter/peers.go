package starter

import (
	"context"
	"time"

	"github.com/unstale/unstale/internal/ownership"
)

// announce keeps telling other deployments on this Redis which keyspaces this one has.
func (s *starter) announce(ctx context.Context) {
	for sleep(ctx, ownership.RenewInterval) == nil {
		renewing, cancel := context.WithTimeout(ctx, 3*time.Second)
		_ = s.Peers.Renew(renewing) // checkShards reports a Redis that fails
		cancel()
	}
}
