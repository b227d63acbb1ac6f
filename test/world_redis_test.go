package test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	absent    = "(absent)"
	tombstone = "null"
)

type entry struct {
	Fence   string
	Version json.RawMessage
	Data    json.RawMessage
}

// data is the entry's data, or absent.
func (e entry) data() string { return cmp.Or(string(e.Data), absent) }

// decode reads the answer to a GET as any language would.
func (w *world) decode(get *redis.StringCmd) (e entry) {
	w.t.Helper()
	value, err := get.Bytes()
	if !errors.Is(err, redis.Nil) {
		require.NoError(w.t, err)
		require.NoError(w.t, json.Unmarshal(value, &e), get)
	}
	return e
}

func (w *world) entry(key string) entry {
	w.t.Helper()
	return w.decode(w.redis.Get(ctx, key))
}

func (w *world) data(key string) string {
	w.t.Helper()
	return w.entry(key).data()
}

func (w *world) requireData(key, want string) {
	w.t.Helper()
	require.Equal(w.t, want, w.data(key), key)
}

func (w *world) awaitData(key, want string) {
	w.t.Helper()
	w.eventually(func() error { return equal(key, want, w.data(key)) })
}

// plant writes keys as an application would.
func (w *world) plant(keys ...string) {
	w.t.Helper()
	for _, key := range keys {
		require.NoError(w.t, w.redis.Set(ctx, key, "the application's", 0).Err())
	}
}

// present returns those of keys that are in Redis.
func (w *world) present(keys ...string) []string {
	w.t.Helper()
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		count, err := w.redis.Exists(ctx, key).Result()
		require.NoError(w.t, err, key)
		return count == 0
	})
}

// ttl is that of a key which must exist and expire. Redis gives others a negative one.
func (w *world) ttl(key string) time.Duration {
	w.t.Helper()
	ttl, err := w.redis.PTTL(ctx, key).Result()
	require.NoError(w.t, err, key)
	require.Positive(w.t, ttl, key)
	return ttl
}

// awaitGone waits until a key is not in Redis.
func (w *world) awaitGone(key string) {
	w.t.Helper()
	w.eventually(func() error { return equal(key+" is in Redis", false, len(w.present(key)) > 0) })
}

// plainEntries is what plainModel's keys should contain. The table must have rows, or any cache
// would pass for right.
func (w *world) plainEntries() map[string]string {
	w.t.Helper()
	entries := map[string]string{}
	for _, r := range w.rows("SELECT id, v FROM t") {
		entries["t:"+r[0]] = fmt.Sprintf(`{"id":%s,"v":%s}`, r[0], r[1])
	}
	require.NotEmpty(w.t, entries, "the table is empty")
	return entries
}

// requireFresh requires the right entry for every row of plainTable.
func (w *world) requireFresh() {
	w.t.Helper()
	for key, want := range w.plainEntries() {
		w.requireData(key, want)
	}
}

// requireFreshOrRefilling is requireFresh where the fallback may have deleted keys, or a repeated
// workflow may be loading them again. No entry may be stale at any time, and all must come back.
func (w *world) requireFreshOrRefilling() {
	w.t.Helper()
	entries := w.plainEntries()
	w.eventually(func() error {
		missing := 0
		for key, want := range entries {
			if got := w.data(key); got == absent {
				missing++
			} else {
				require.Equal(w.t, want, got, key)
			}
		}
		return equal("the count of missing entries", 0, missing)
	})
}
