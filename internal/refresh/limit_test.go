package refresh_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

// Tests give short and second only to work that hangs, and ample to work that must end by itself.
var (
	short  = models.TimeLimit{Total: models.Duration(100 * time.Millisecond)}
	second = models.TimeLimit{Stall: models.Duration(time.Second)}
	ample  = models.TimeLimit{Total: models.Duration(time.Minute)}
)

func limited(t *testing.T, e *refreshtest.Env, limit models.TimeLimit, batch models.Batch) models.Applied {
	t.Helper()
	batch.Limit = limit
	applied, err := e.Refresh(t.Context(), batch)
	require.NoError(t, err)
	return applied
}

func TestALoadThatHangsLeavesItsKeysUnfinished(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, refreshtest.Blockable("a"))
	unblock := e.Block()
	batch := e.Batch("a:1", "a:2")
	batch.Work[0].Size = models.Large
	applied := limited(t, e, short, batch)
	require.Equal(t, []models.Unfinished{{Work: batch.Work[0], Cause: "loading its keys took longer than 100ms"}}, applied.Unfinished)
	applied = limited(t, e, models.TimeLimit{Stall: short.Total}, batch)
	require.Equal(t, []models.Unfinished{{Work: batch.Work[0], Cause: "loading its keys made no progress for 100ms"}}, applied.Unfinished)

	unblock()
	require.Empty(t, limited(t, e, ample, batch).Unfinished)
}

func TestACanceledRefreshFailsWhateverItsLimit(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, twoModels)
	batch := e.Batch("a:1")
	batch.Limit = ample
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := e.Refresh(ctx, batch)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAModelThatRunsOutOfTimeWhileItsLoadsWorkIsSlow(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, `
  a: {table: a, key: "a:{id}", strategy: rebuild, query: "SELECT SLEEP(0.2) AS s FROM a WHERE id = 1 AND :id > 0"}`)
	var keys []string
	for id := range 100 {
		keys = append(keys, fmt.Sprint("a:", id+1))
	}
	testenv.Eventually(t, func() error { // a pause of a server can leave it no time for a first key
		applied := limited(t, e, models.TimeLimit{Total: second.Stall}, e.Batch(keys...))
		if len(applied.Unfinished) != 1 || !slices.Equal(applied.Slow, []string{"a"}) {
			return fmt.Errorf("%d parts are unfinished, and the slow models are %v", len(applied.Unfinished), applied.Slow)
		}
		return nil
	})
}

func TestALimitKeepsWhatItsFinishedChunksDid(t *testing.T) {
	// The first chunk has one key. The second key's query is killed, and the third is in no keyspace of the model.
	e := refreshtest.Start(t, refreshtest.Tables, `
  a: {table: a, key: "a:{id}", strategy: rebuild, query: "SELECT v, SLEEP(IF(id = 2, 100, 0)) AS s FROM a WHERE id = :id"}
  b: {table: b, key: "b:{id}", strategy: upsert}`)
	e.Set("not an entry", "a:1")
	batch := e.Batch("a:1", "a:2", "a:x", "b:1")
	batch.Limit = ample
	done := make(chan models.Applied, 1)
	go func() {
		applied, err := e.Refresh(t.Context(), batch)
		assert.NoError(t, err)
		done <- applied
	}()
	testenv.Eventually(t, func() error {
		sleeping := testenv.Rows(t, e.DB, "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User sleep'")
		if len(sleeping) == 0 {
			return errors.New("the query has not begun")
		}
		e.Exec("KILL " + sleeping[0][0])
		return nil
	})
	applied := <-done
	require.Len(t, applied.Unfinished, 1)
	require.Equal(t, []string{"a:2"}, applied.Unfinished[0].Targets.Keys())
	require.NotContains(t, applied.Unfinished[0].Cause, "took longer")
	require.Equal(t, []int{1, 1, 1}, []int{applied.Published, applied.DeadLetters, applied.Refused})
	require.Equal(t, []string{"a:1"}, e.OpenLetters())
}

func TestALimitIsKeptWhileRedisHangs(t *testing.T) {
	server := testenv.StartRedis(t)
	patient := redis.NewClient(&redis.Options{Addr: server.Address(), ReadTimeout: -1}) // so only the limit can end the call
	t.Cleanup(func() { _ = patient.Close() })
	e := refreshtest.StartOn(t, patient, refreshtest.Tables, twoModels)
	e.Load("a:1")
	server.Signal(syscall.SIGSTOP)
	require.Len(t, limited(t, e, short, e.Batch("a:1", "b:1")).Unfinished, 2)
}

func TestOnlyARefreshWithoutALimitDeletesWhatAFullRedisRefuses(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, twoModels)
	var keys []string
	for i := range 6 * refresh.ChunkKeys { // more than are started before the first fails
		keys = append(keys, fmt.Sprint("a:", i))
	}
	e.Load(keys...)
	fillRedis(t, e)
	require.NoError(t, e.Redis.ConfigResetStat(t.Context()).Err())

	applied := limited(t, e, ample, e.Batch(keys...))
	require.Len(t, applied.Unfinished, 1)
	require.Len(t, applied.Unfinished[0].Targets, len(keys))
	require.Contains(t, applied.Unfinished[0].Cause, "OOM")
	require.NotContains(t, e.Redis.Info(t.Context(), "commandstats").Val(), "cmdstat_unlink")

	_, err := e.Refresh(t.Context(), e.Batch(keys...))
	require.True(t, cache.IsFull(err), err)
	require.Empty(t, e.Present(keys...))
}

func TestAForeignValueBecomesADeadLetterEvenIfItsRefreshIsCutShort(t *testing.T) {
	for name, limit := range map[string]models.TimeLimit{"with a limit": ample, "without one": {}} {
		t.Run(name, func(t *testing.T) {
			e := refreshtest.Start(t, refreshtest.Tables, refreshtest.Blockable("a"))
			testenv.Eventually(t, func() error { // quick loads make its chunks grow past one key
				began := time.Now()
				e.Load("a:3")
				if time.Since(began) > 50*time.Millisecond {
					return errors.New("the load was slow")
				}
				return nil
			})
			e.Set("not an entry", "a:1")
			e.Block()
			ctx, cancel := context.WithCancel(t.Context())
			batch := e.Batch("a:1", "a:2")
			batch.Limit = limit
			go func() { _, _ = e.Refresh(ctx, batch) }()
			e.AwaitBlocked(1)
			cancel()
			awaitLetter(t, e)
		})
	}
}

func TestAForeignValuesDeadLetterIsRecordedOnceTheStateIsBack(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, twoModels)
	e.Set("not an entry", "a:1")
	state, err := sql.Open("sqlite", e.StatePath)
	require.NoError(t, err)
	defer func() { _ = state.Close() }()
	testenv.Exec(t, state, "PRAGMA busy_timeout = 60000; CREATE TRIGGER refuse BEFORE INSERT ON unstale_dead_letters BEGIN SELECT RAISE(FAIL, 'away'); END")
	require.Contains(t, limited(t, e, ample, e.Batch("a:1")).Unfinished[0].Cause, "record its dead letters")
	testenv.Exec(t, state, "PRAGMA busy_timeout = 60000; DROP TRIGGER refuse")
	awaitLetter(t, e)
}

func awaitLetter(t *testing.T, e *refreshtest.Env) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if len(e.OpenLetters()) == 0 {
			return errors.New("there is no dead letter")
		}
		return nil
	})
	require.Equal(t, []string{"a:1"}, e.OpenLetters())
}
