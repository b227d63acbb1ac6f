package client

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/client/shared/cache"
)

const (
	// heartbeatTimeout is three of the service's intervals.
	heartbeatTimeout = 1500 * time.Millisecond
	// silenceTimeout is how long a subscription may be silent before it is replaced.
	silenceTimeout   = 10 * time.Second
	resubscribePause = 200 * time.Millisecond
)

// Run keeps the in-process cache in step with the service's broadcast, on a connection of its own,
// until ctx ends. It survives every fault, and returns nil. Without LocalSize it only waits.
func (c *Cache[K, V]) Run(ctx context.Context) error {
	if c.local == nil {
		<-ctx.Done()
	}
	for ctx.Err() == nil {
		err := c.listen(ctx)
		if c.local.needsHeartbeat { // else silence is normal
			c.local.silentAt.Store(0)
			c.local.dropAll()
			if ctx.Err() == nil {
				c.reportError(fmt.Errorf("listen to %s: %w", cache.Channel, err))
			}
		}
		_ = sleep(ctx, resubscribePause)
	}
	return nil
}

func (c *Cache[K, V]) listen(ctx context.Context) error {
	subscription := c.redis.Subscribe(ctx, cache.Channel)
	unsubscribe := func() { _ = subscription.Close() }
	defer unsubscribe()
	defer context.AfterFunc(ctx, unsubscribe)()
	for {
		received, err := subscription.ReceiveTimeout(ctx, silenceTimeout)
		if err != nil {
			return err
		}
		if message, ok := received.(*redis.Message); ok {
			c.local.applyBroadcast(message.Payload)
		} else { // a subscription has begun, and what was sent before it is lost
			c.local.dropAll()
		}
	}
}

func (l *local[V]) applyBroadcast(message string) {
	switch keys, ok := cache.ParseBroadcast(message); {
	case !ok:
		l.dropAll()
	case len(keys) > 0:
		l.drop(keys)
	default: // a heartbeat; after a gap in them, broadcasts may have been missed
		if !l.usable(now()) {
			l.dropAll()
		}
		l.silentAt.Store(int64(now() + heartbeatTimeout))
	}
}
