package refresh_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

func TestMain(m *testing.M) { refreshtest.Main(m) }

const twoModels = `
  a: {table: a, key: "a:{id}", strategy: upsert, columns: [v]}
  b: {table: b, key: "b:{id}", strategy: upsert, columns: [v]}`

func TestEveryStrategyMakesItsKeysRight(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, `
  own: {table: a, key: "own:{id}", strategy: invalidate}
  gen: {table: a, key: "gen:{id}", strategy: generation}
  row: {table: a, key: "row:{id}", strategy: upsert, columns: [v]}
  sum: {table: a, key: "sum:all", strategy: rebuild, query: "SELECT COUNT(*) AS n FROM a"}
  set: {table: a, key: "set:all", strategy: set, member: "{id}"}
  top: {table: a, key: "top:all", strategy: sorted_set, member: "{id}", score: "-v"}`)
	ctx := t.Context()
	e.Set("7", "own:1", "gen:1")
	applied, err := e.Refresh(ctx, e.Batch("own:1", "gen:1", "row:1", "row:9", "sum:all", "set:all", "top:all"))
	require.NoError(t, err)
	require.Equal(t, models.Applied{Outcome: models.Outcome{Published: 6, Deleted: 1}}, applied)
	require.Empty(t, e.Present("own:1"))
	require.NotContains(t, []string{"", "7"}, e.Redis.Get(ctx, "gen:1").Val())
	require.Equal(t, []string{`{"v":10}`, "null", `{"n":3}`}, []string{e.Data("row:1"), e.Data("row:9"), e.Data("sum:all")})
	require.ElementsMatch(t, []string{"1", "2", "3"}, e.Redis.SMembers(ctx, "set:all").Val())
	require.Equal(t, []string{"3", "2", "1"}, e.Redis.ZRange(ctx, "top:all", 0, -1).Val())
}

func TestWhichSizesFillAbsentKeys(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, `
  a: {table: a, key: "a:{id}", strategy: upsert}
  b: {table: b, key: "b:{id}", strategy: upsert, fill: cached}`)
	filled := func(size models.ChangeSize) []string {
		require.NoError(t, e.Redis.Del(t.Context(), "a:1", "b:1").Err())
		batch := e.Batch("a:1", "b:1")
		batch.Work[0].Size, batch.Work[1].Size = size, size
		_, err := e.Refresh(t.Context(), batch)
		require.NoError(t, err)
		return e.Present("a:1", "b:1")
	}
	require.Equal(t, []string{"a:1"}, filled(models.Ordinary))
	require.Equal(t, []string{"a:1"}, filled(models.Large))
	require.Equal(t, []string{"a:1", "b:1"}, filled(models.Refill))
	require.Empty(t, filled(models.Bulk))

	fillRedis(t, e)
	testenv.Eventually(t, func() error { // the refresher asks about maxmemory only now and then
		if memory, err := e.Cache.Memory(t.Context()); err != nil || !memory.Limited {
			return errors.New("Redis seems to have no limit")
		}
		return nil
	})
	require.Empty(t, filled(models.Refill), "a refill takes only memory that is to spare")
}

// fillRedis makes Redis refuse every write but a delete.
func fillRedis(t *testing.T, e *refreshtest.Env) {
	require.NoError(t, e.Redis.ConfigSet(t.Context(), "maxmemory", "1").Err())
}

func TestKeysOfAnotherVersionOfTheModelAreDeleted(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, twoModels)
	e.Load("a:1")
	batch := e.Batch("a:1")
	batch.Work[0].Fingerprint = "another"
	applied, err := e.Refresh(t.Context(), batch)
	require.NoError(t, err)
	require.Equal(t, models.Outcome{Deleted: 1}, applied.Outcome)
	require.Empty(t, e.Present("a:1"))
}

func TestRetriesLeaveConnectionsForHealthyModels(t *testing.T) {
	specs := twoModels
	const stuck = 2 * refreshtest.Connections
	for i := range stuck {
		specs += refreshtest.Blockable(fmt.Sprint("m", i))
	}
	e := refreshtest.Start(t, refreshtest.Tables, specs)
	unblock := e.Block()
	results := make(chan models.Applied)
	for i := range stuck {
		go func() {
			applied, err := e.Retry(t.Context(), e.Batch(fmt.Sprintf("m%d:1", i)))
			assert.NoError(t, err)
			results <- applied
		}()
	}
	e.AwaitBlocked(refreshtest.Connections / 2)
	blockedSince := time.Now()
	e.Load("b:1")
	e.AwaitBlocked(refreshtest.Connections / 2)
	blocked := time.Since(blockedSince)
	unblock()

	var longest time.Duration
	for range stuck {
		applied := <-results
		require.Equal(t, 1, applied.Published)
		longest = max(longest, applied.LongestLoad.Std())
	}
	require.Greater(t, longest, blocked)
}

func TestLargeRowsAreLoadedAFewAtATimeOnceTheirSizeIsKnown(t *testing.T) {
	const rows = 200
	e := refreshtest.Start(t, "CREATE TABLE a (id INT PRIMARY KEY, v LONGTEXT)", ` {a: {table: a, key: "a:{id}", strategy: upsert}}`)
	var keys []string
	for id := range rows {
		e.Exec(fmt.Sprintf("INSERT INTO a VALUES (%d, REPEAT('x', 200000))", id))
		keys = append(keys, fmt.Sprint("a:", id))
	}
	queries := func() int {
		var name string
		var count int
		require.NoError(t, e.DB.QueryRowContext(t.Context(), "SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'").Scan(&name, &count))
		return count
	}
	e.Load(keys[0])
	before := queries()
	e.Load(keys...)
	require.GreaterOrEqual(t, queries()-before, 3, "40 MB in chunks of 16")
	require.Len(t, e.Present(keys...), rows)
}
