package client

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// Replica is a MySQL replica that fills may read. It must be one server, not a balancer over several.
type Replica[K comparable, V any] struct {
	Load Loader[K, V]
	// CatchUp reports whether the replica has, perhaps after a short wait, all that the primary had
	// when it was called. If not, the fill reads the primary. See GTIDs.
	CatchUp func(context.Context) (bool, error)
}

// GTIDs returns a CatchUp that waits up to maxWait for the replica. It needs gtid_mode=ON.
func GTIDs(primary, replica *sql.DB, maxWait time.Duration) func(context.Context) (bool, error) {
	seconds := max(maxWait, time.Millisecond).Seconds() // MySQL takes zero for no limit
	return func(ctx context.Context) (bool, error) {
		var mode, executed string
		if err := primary.QueryRowContext(ctx, "SELECT @@global.gtid_mode, @@global.gtid_executed").Scan(&mode, &executed); err != nil {
			return false, fmt.Errorf("read the primary's GTIDs: %w", err)
		}
		if mode != "ON" {
			return false, errors.New("gtid_mode is not ON, so GTIDs cannot show that the replica has caught up")
		}
		var timedOut bool
		if err := replica.QueryRowContext(ctx, "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?)", executed, seconds).Scan(&timedOut); err != nil {
			return false, fmt.Errorf("wait for the replica: %w", err)
		}
		return !timedOut, nil
	}
}

// loadForFill runs after the claim: a change before it is waited for here, and one after it voids it.
func (c *Cache[K, V]) loadForFill(ctx context.Context, ids []K) ([]V, error) {
	if c.options.Replica != nil {
		if values, ok := c.loadReplica(ctx, ids); ok {
			return values, nil
		}
	}
	return c.options.Load(ctx, ids)
}

func (c *Cache[K, V]) loadReplica(ctx context.Context, ids []K) (values []V, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, c.options.LoadTimeout/2) // a silent replica leaves time for the primary
	defer cancel()
	ok, err := c.options.Replica.CatchUp(ctx)
	if ok && err == nil {
		values, err = c.options.Replica.Load(ctx, ids)
	}
	if err != nil {
		c.reportError(fmt.Errorf("load from the replica: %w", err))
	}
	return values, ok && err == nil
}
