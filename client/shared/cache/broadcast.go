package cache

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// Channel carries the keys that have changed, to in-process caches. Each key is its length in
	// decimal, a colon and its bytes. An empty message is a heartbeat.
	Channel = "unstale:changes"
	// Everything is the message that stands for all keys.
	Everything = "*"

	// broadcastTimeout is how long a node of a Cluster has to take a message before the next is tried.
	broadcastTimeout = 250 * time.Millisecond
)

// Broadcast tells in-process caches to drop keys. With none, it is a heartbeat.
func (c *Cache) Broadcast(ctx context.Context, keys []string) error {
	message := make([]byte, 0, 24*len(keys))
	for _, key := range keys {
		message = append(append(strconv.AppendInt(message, int64(len(key)), 10), ':'), key...)
	}
	return c.broadcast(ctx, message)
}

// BroadcastAll tells in-process caches to drop every key.
func (c *Cache) BroadcastAll(ctx context.Context) error { return c.broadcast(ctx, []byte(Everything)) }

func (c *Cache) broadcast(ctx context.Context, message []byte) error {
	var err error
	if c.cluster == nil {
		err = c.redis.Publish(ctx, Channel, message).Err()
	} else {
		err = c.broadcastInCluster(ctx, message)
	}
	// A user that may not use the channel sends no heartbeats either, and without those nothing is cached in process.
	if err != nil && !redis.HasErrorPrefix(err, "NOPERM") {
		return fmt.Errorf("broadcast in Redis: %w", err)
	}
	return nil
}

// broadcastInCluster sends a message through any node that answers, since each passes it on to all
// the others. A node that was only slow may deliver it a second time, which does no harm.
func (c *Cache) broadcastInCluster(ctx context.Context, message []byte) error {
	send := func(node *redis.Client, timeout time.Duration) error {
		return c.onShard(ctx, node.Options().Addr, timeout, func(ctx context.Context) error { return node.Publish(ctx, Channel, message).Err() })
	}
	// Subscribers connect to the primary of the channel's slot, so that is the shortest way.
	usual, err := c.cluster.MasterForKey(ctx, Channel)
	if err == nil && c.knownHealth().down[usual.Options().Addr] == nil {
		err = send(usual, broadcastTimeout)
		if err == nil || isReply(err) {
			return err
		}
	}
	nodes, err := c.reachable(ctx)
	if err != nil { // all seem to be down, but one may be back
		return c.cluster.Publish(ctx, Channel, message).Err()
	}
	if len(nodes) > 1 {
		nodes = slices.DeleteFunc(nodes, func(node *redis.Client) bool { return node == usual })
	}
	for _, node := range nodes[1:] {
		if send(node, broadcastTimeout) == nil {
			return nil
		}
	}
	return send(nodes[0], patientTimeout)
}

// ParseBroadcast returns the keys in a message from Channel, or false if every key must be dropped:
// the message is Everything, or cannot be read.
func ParseBroadcast(message string) (keys []string, ok bool) {
	for message != "" {
		digits, rest, found := strings.Cut(message, ":")
		size, err := strconv.Atoi(digits)
		if !found || err != nil || size < 0 || size > len(rest) {
			return nil, false
		}
		keys = append(keys, rest[:size])
		message = rest[size:]
	}
	return keys, true
}
