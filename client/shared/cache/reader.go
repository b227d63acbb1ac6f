package cache

import (
	"context"
	"fmt"
	"time"
)

var (
	acquireScript    = script("acquire")
	publishOwnScript = script("publish_own")
	releaseScript    = script("release")
	lagScript        = script("lag")
)

// The results of Acquire, besides Claimed and Foreign. It leaves a foreign value where it is.
const (
	Hit   Result = "hit"
	Due   Result = "due"   // claimed, and the value can still be served
	Busy  Result = "busy"  // another is loading it
	Stuck Result = "stuck" // another is loading it, and is not worth the wait
)

// Reader is an application's side of the protocol.
type Reader struct {
	*Cache
	// Own says that values are in the application's own format, with their fences in side keys.
	Own bool
	// Lease is the life of a claim.
	Lease time.Duration
	// RefreshAfter is the age at which a value is Due, or zero.
	RefreshAfter time.Duration
}

// Reading is what Acquire found at a key. Value comes with Hit and Due.
type Reading struct {
	Claim
	Value string
}

// Acquire reads keys, and claims those that need a load and have no claim.
func (r Reader) Acquire(ctx context.Context, keys []string) ([]Reading, error) {
	refreshAfter := ""
	if r.RefreshAfter > 0 {
		refreshAfter = millis(r.RefreshAfter)
	}
	calls := make([]call, len(keys))
	for i, key := range keys {
		calls[i] = call{[]string{key}, []any{nonce(), millis(r.Lease), refreshAfter}}
		if r.Own {
			calls[i].keys = []string{key, SideKey(key)}
		}
	}
	replies, err := r.eval(ctx, acquireScript, calls)
	if err != nil {
		return nil, fmt.Errorf("acquire keys in Redis: %w", err)
	}
	readings := make([]Reading, len(keys))
	for i, reply := range replies {
		fields, err := reply.StringSlice()
		if err != nil {
			return nil, fmt.Errorf("acquire %s in Redis: %w", keys[i], err)
		}
		readings[i] = Reading{Claim{keys[i], fields[1], Result(fields[0])}, fields[2]}
	}
	return readings, nil
}

// A Fill is a loaded value, and the claim that was made before the load.
type Fill struct {
	Claim
	Version, Data []byte
}

// Fill writes each value whose claim still stands.
func (r Reader) Fill(ctx context.Context, fills []Fill, ttl time.Duration) ([]Result, error) {
	if r.Own {
		return r.fillOwn(ctx, fills, ttl)
	}
	keys, values := make([]string, len(fills)), make([][]byte, len(fills))
	for i, f := range fills {
		keys[i] = f.Key
		values[i] = AppendEntry(nil, f.Fence, f.Version, f.Data)
	}
	return r.Publish(ctx, keys, values, ttl)
}

func (r Reader) fillOwn(ctx context.Context, fills []Fill, ttl time.Duration) ([]Result, error) {
	calls := make([]call, len(fills))
	for i, f := range fills {
		calls[i] = call{[]string{f.Key, SideKey(f.Key)}, []any{f.Fence, f.Data, jitter(ttl), flag(r.RefreshAfter > 0)}}
	}
	replies, err := r.eval(ctx, publishOwnScript, calls)
	if err != nil {
		return nil, fmt.Errorf("publish keys in Redis: %w", err)
	}
	results := make([]Result, len(fills))
	for i, reply := range replies {
		result, _ := reply.Val().(string)
		results[i] = Result(result)
	}
	return results, nil
}

// Release gives up claims that will not be filled.
func (r Reader) Release(ctx context.Context, claims []Claim) error {
	calls := make([]call, len(claims))
	for i, claim := range claims {
		calls[i] = call{[]string{claim.Key}, []any{claim.Fence}}
		if r.Own {
			calls[i].keys[0] = SideKey(claim.Key)
		}
	}
	if _, err := r.eval(ctx, releaseScript, calls); err != nil {
		return fmt.Errorf("release claims in Redis: %w", err)
	}
	return nil
}

// Lag returns how far a model's cache is behind MySQL, or false if that is not known.
func (r Reader) Lag(ctx context.Context, model string) (time.Duration, bool, error) {
	lag, err := lagScript.Run(ctx, r.redis, []string{freshnessKey}, model).Int64()
	if err != nil {
		return 0, false, fmt.Errorf("read freshness from Redis: %w", err)
	}
	return time.Duration(lag) * time.Millisecond, lag >= 0, nil
}
