package cache

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Check tries the protocol on a key of its own, and that keys with each prefix may be deleted.
func (c *Cache) Check(ctx context.Context, prefixes []string) error {
	suffix := "unstale-check-" + nonce()
	own := []string{"unstale:" + suffix}
	claims, err := c.Claim(ctx, own, false)
	if err == nil {
		_, err = c.Publish(ctx, own, [][]byte{AppendEntry(nil, claims[0].Fence, nil, []byte(Tombstone))}, time.Second)
	}
	if IsFull(err) { // it can start, and will delete what it cannot write
		err = nil
	}
	for _, prefix := range prefixes {
		if _, deleteErr := c.Delete(ctx, []string{prefix + suffix}); err == nil && deleteErr != nil {
			err = fmt.Errorf("keys that start with %q: %w", prefix, deleteErr)
		}
	}
	if err != nil {
		return err
	}
	scanner, err := c.Scanner(ctx, Cursor{})
	if err == nil {
		_, err = scanner.Next(ctx, own[0], 1)
	}
	_, sizeErr := c.Size(ctx)
	_, peersErr := c.Deployments(ctx)
	return errors.Join(err, sizeErr, peersErr)
}
