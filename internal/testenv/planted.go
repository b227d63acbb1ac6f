package testenv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// Planted are keys of an application's own, which unstale must not change.
type Planted struct {
	redis redis.UniversalClient
	// states has each key's content and expiry.
	states map[string]string
}

// plantings are a command for each Redis type, and the arguments after its key.
var plantings = [][]any{
	{"set", "text"}, {"set", 1042}, {"set", `{"v":-1}`}, {"rpush", "a", "b"}, {"sadd", "a"}, {"zadd", 1, "a"}, {"hset", "field", "a"}, {"xadd", "1-1", "field", "a"},
}

// Plant writes keys of random types, half of them with a TTL.
func Plant(t T, client redis.UniversalClient, random *rand.Rand, keys []string) *Planted {
	t.Helper()
	ctx := context.Background()
	p := &Planted{client, map[string]string{}}
	for _, key := range keys {
		planting := plantings[random.IntN(len(plantings))]
		Check(t, client.Del(ctx, key).Err())
		Check(t, client.Do(ctx, append([]any{planting[0], key}, planting[1:]...)...).Err())
		if random.IntN(2) == 0 {
			Check(t, client.Expire(ctx, key, 24*time.Hour).Err())
		}
		state, err := p.state(ctx, key)
		Check(t, err)
		p.states[key] = state
	}
	return p
}

// state is empty for a key that is absent.
func (p *Planted) state(ctx context.Context, key string) (string, error) {
	content, err := p.redis.Dump(ctx, key).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	expiry, expiryErr := p.redis.PExpireTime(ctx, key).Result()
	return fmt.Sprintf("%q until %d", content, expiry), errors.Join(err, expiryErr)
}

// Keys lists the keys.
func (p *Planted) Keys() []string { return slices.Sorted(maps.Keys(p.states)) }

// Has reports whether a key was planted.
func (p *Planted) Has(key string) bool { return p.states[key] != "" }

// Check returns an error if a key's content or expiry has changed. Redis itself may have dropped
// some if evicted is set.
func (p *Planted) Check(ctx context.Context, evicted bool) error {
	for _, key := range p.Keys() {
		state, err := p.state(ctx, key)
		if err != nil {
			return err
		}
		if state != p.states[key] && (state != "" || !evicted) {
			return fmt.Errorf("the planted key %q was %s, and is now [%s]", key, p.states[key], state)
		}
	}
	return nil
}
