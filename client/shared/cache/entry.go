package cache

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	entryHead = `{"fence":"`
	// jitters is how many different TTLs one script call hands out.
	jitters = 8
)

var (
	claimScript   = script("claim")
	extendScript  = script("extend")
	publishScript = script("publish")
	bumpScript    = script("bump")
)

// Entry is the parts of {"fence":"…","version":…,"data":…}. Version and Data are JSON; without
// Data, a load is under way.
type Entry struct {
	Fence   string
	Loading bool
	Version string
	Data    string
}

// Tombstone is the Data of an entry whose row does not exist.
const Tombstone = "null"

// ParseEntry reads a value that unstale wrote, or returns false. It leaves Data unparsed.
func ParseEntry(value string) (Entry, bool) {
	rest, ours := strings.CutPrefix(value, entryHead)
	fence, rest, _ := strings.Cut(rest, `"`)
	rest, closed := strings.CutSuffix(rest, "}")
	if !ours || !closed {
		return Entry{}, false
	}
	e := Entry{Fence: strings.TrimRight(fence, "?."), Loading: strings.HasSuffix(fence, "?")}
	rest, e.Data, _ = strings.Cut(rest, `,"data":`) // within a JSON string, the quotes would be escaped
	e.Version = strings.TrimPrefix(rest, `,"version":`)
	return e, true
}

// AppendEntry appends the published form of an entry.
func AppendEntry(dst []byte, fence string, version, data []byte) []byte {
	dst = append(append(append(dst, entryHead...), fence...), `."`...)
	if len(version) > 0 && !bytes.Equal(version, []byte("null")) {
		dst = append(append(dst, `,"version":`...), version...)
	}
	return append(append(append(dst, `,"data":`...), data...), '}')
}

// Claim is the right to publish a key once, until a later claim or a delete voids it.
type Claim struct {
	Key, Fence string
	Result     Result
}

// Claim gives each key a new fence. Load only afterwards, so that a later change voids the value.
// With onlyCached, absent keys are Skipped.
func (c *Cache) Claim(ctx context.Context, keys []string, onlyCached bool) ([]Claim, error) {
	verdicts, err := c.evalKeys(ctx, claimScript, keys, Claimed, func([]int) []any {
		return []any{nonce(), c.claimLife, millis(OldValueLife), flag(onlyCached)}
	})
	if err != nil {
		return nil, fmt.Errorf("claim keys in Redis: %w", err)
	}
	claims := make([]Claim, len(keys))
	for i, v := range verdicts {
		claims[i] = Claim{keys[i], v.fence, v.result}
	}
	return claims, nil
}

// ExtendClaims keeps claims standing past OldValueLife, at the price of their old values.
func (c *Cache) ExtendClaims(ctx context.Context, claims []Claim) error {
	keys := make([]string, len(claims))
	for i := range claims {
		keys[i] = claims[i].Key
	}
	_, err := c.evalKeys(ctx, extendScript, keys, Claimed, func(group []int) []any {
		args := []any{c.claimLife}
		for _, i := range group {
			args = append(args, claims[i].Fence)
		}
		return args
	})
	if err != nil {
		return fmt.Errorf("extend claims in Redis: %w", err)
	}
	return nil
}

// Publish writes each value, made by AppendEntry, whose claim still stands.
func (c *Cache) Publish(ctx context.Context, keys []string, values [][]byte, ttl time.Duration) ([]Result, error) {
	verdicts, err := c.evalKeys(ctx, publishScript, keys, Published, func(group []int) []any {
		lives := min(len(group), jitters)
		args := append(make([]any, 0, 2+lives+len(group)), c.claimLife, lives)
		for range lives {
			args = append(args, jitter(ttl))
		}
		for _, i := range group {
			args = append(args, values[i])
		}
		return args
	})
	if err != nil {
		return nil, fmt.Errorf("publish keys in Redis: %w", err)
	}
	return results(verdicts), nil
}

// Bump gives each generation key a new number. A zero ttl means none. With onlyCached, absent keys
// are Skipped.
func (c *Cache) Bump(ctx context.Context, keys []string, ttl time.Duration, onlyCached bool) ([]Result, error) {
	verdicts, err := c.evalKeys(ctx, bumpScript, keys, Published, func([]int) []any {
		if ttl == 0 {
			return []any{time.Now().UnixMicro(), "", flag(onlyCached)}
		}
		return []any{time.Now().UnixMicro(), jitter(ttl), flag(onlyCached)}
	})
	if err != nil {
		return nil, fmt.Errorf("bump generations in Redis: %w", err)
	}
	return results(verdicts), nil
}

func results(verdicts []verdict) []Result {
	out := make([]Result, len(verdicts))
	for i, v := range verdicts {
		out[i] = v.result
	}
	return out
}

// Get reads strings. A key that is absent, or of another type, gives nil.
func (c *Cache) Get(ctx context.Context, keys []string) ([]*string, error) {
	groups := c.group(keys)
	pipe := c.redis.Pipeline()
	replies := make([]*redis.SliceCmd, len(groups))
	for g, group := range groups {
		replies[g] = pipe.MGet(ctx, pick(keys, group)...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, fmt.Errorf("read keys from Redis: %w", err)
	}
	texts, values := make([]string, len(keys)), make([]*string, len(keys))
	for g, reply := range replies {
		for j, value := range reply.Val() {
			if text, ok := value.(string); ok {
				i := groups[g][j]
				texts[i] = text
				values[i] = &texts[i]
			}
		}
	}
	return values, nil
}
