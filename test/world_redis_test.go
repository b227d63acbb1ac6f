package test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return w.redis.Exists(ctx, key).Val() == 0 })
}

// awaitGone waits until a key is not in Redis.
func (w *world) awaitGone(key string) {
	w.t.Helper()
	w.eventually(func() error { return equal(key+" is in Redis", false, len(w.present(key)) > 0) })
}

// requireFresh compares every row of plainTable with its entry.
func (w *world) requireFresh(mayBeAbsent bool) {
	w.t.Helper()
	for _, r := range w.rows("SELECT id, v FROM t") {
		if got := w.data("t:" + r[0]); got != absent || !mayBeAbsent {
			require.Equal(w.t, fmt.Sprintf(`{"id":%s,"v":%s}`, r[0], r[1]), got)
		}
	}
}
