package test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	paddedTable = "CREATE TABLE t (id INT PRIMARY KEY, v INT, pad TEXT)"
	paddedRows  = 30_000
	sessions    = 10_000
)

func paddedSchema() string {
	return paddedTable + "; INSERT INTO t SELECT i, 0, REPEAT('x', 600) FROM " + numbers(paddedRows)
}

func (w *world) info(section, field string) int64 {
	w.t.Helper()
	n, err := strconv.ParseInt(w.server.Client.InfoMap(ctx, section).Item(section, field), 10, 64)
	require.NoError(w.t, err)
	return n
}

// limitMemory plants an application's sessions, and leaves Redis so many bytes beside them.
func (w *world) limitMemory(spare int64) {
	w.t.Helper()
	_, err := w.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i := range sessions {
			pipe.Set(ctx, fmt.Sprint("session:", i), strings.Repeat("s", 1000), 0)
		}
		return nil
	})
	require.NoError(w.t, err)
	limit := fmt.Sprint(w.info("Memory", "used_memory") + spare)
	require.NoError(w.t, w.redis.Do(ctx, "config", "set", "maxmemory-policy", "allkeys-lru", "maxmemory", limit).Err())
}

func TestLargeChangesRefreshWhatIsCachedAndEvictNothing(t *testing.T) {
	t.Parallel()
	w := start(t, paddedSchema(), `
  t: {table: t, key: "t:{id}", strategy: upsert}
  s: {table: t, key: "s:{id}", strategy: set, member: "{v}"}
  g: {table: t, key: "g:{id}", strategy: generation}`)
	cached := []string{"t:1", "s:1", "g:1", "t:29999", "s:29999", "g:29999"}
	w.commit("UPDATE t SET v = 1 WHERE id IN (1, 29999)")
	requireRefreshed := func(v string) {
		t.Helper()
		for _, id := range []string{"1", "29999"} {
			require.Contains(t, w.data("t:"+id), `"v":`+v)
			require.Equal(t, v, w.cached("s:"+id))
		}
	}
	generation := w.redis.Get(ctx, "g:1").Val()
	w.commit("UPDATE t SET v = 2")
	requireRefreshed("2")
	require.Greater(t, w.redis.Get(ctx, "g:1").Val(), generation)
	require.ElementsMatch(t, cached, w.redis.Keys(ctx, "?:*").Val(), "a bulk change fills nothing")

	// A migration that commits in chunks fills keys only while there is memory to spare.
	w.limitMemory(10 << 20)
	for from := 0; from < paddedRows; from += 500 {
		w.exec("UPDATE t SET v = 3 WHERE id > ? AND id <= ?", from, from+500)
	}
	w.Sync()
	requireRefreshed("3")
	require.Greater(t, w.redis.DBSize(ctx).Val(), int64(sessions+1000))
	require.Zero(t, w.info("Stats", "evicted_keys"))

	require.NoError(t, w.redis.ConfigSet(ctx, "maxmemory", fmt.Sprint(w.info("Memory", "used_memory")*9/10)).Err())
	w.commit("INSERT INTO t VALUES (0, 4, '')")
	require.Equal(t, []string{`{"id":0,"v":4,"pad":""}`, "4"}, []string{w.data("t:0"), w.cached("s:0")}, "an ordinary change fills a full Redis")
}

func TestABackfillSaysWhatItAddsAndStopsBeforeItEvicts(t *testing.T) {
	t.Parallel()
	w := start(t, paddedSchema()+"; ANALYZE TABLE t", plainModel, section("jobs", "{rate_limit: 1000000}"))
	before := w.info("Memory", "used_memory")
	dry := w.Job("/v1/backfills", `{"model":"t","dry_run":true}`)
	require.Empty(t, w.present("t:1"))
	w.Job("/v1/backfills", `{"model":"t"}`)
	require.InEpsilon(t, w.info("Memory", "used_memory")-before, dry.Task.Memory.Bytes, 0.5)

	require.NoError(t, w.redis.FlushAll(ctx).Err())
	w.limitMemory(10 << 20)
	output, code := w.cli("backfill", "t", "--wait")
	require.Equal(t, 1, code)
	require.Regexp(t, `(?s)adds about \d+ MiB .* Redis can spare .* so it will stop early.*--evict`, output)
	filled := len(w.redis.Keys(ctx, "t:*").Val())
	require.Contains(t, output, fmt.Sprintf(" %d published", filled))
	require.Greater(t, filled, 1000, "it uses the room that there is")
	require.Positive(t, w.Job("/v1/reconciliations", `{"model":"t"}`).Progress.Skipped)
	w.Job("/v1/recomputes", `{"model":"t"}`)
	require.Zero(t, w.info("Stats", "evicted_keys"))

	w.Job("/v1/backfills", `{"model":"t","evict":true}`)
	require.Positive(t, w.info("Stats", "evicted_keys"))
}
