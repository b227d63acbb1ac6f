package refresh

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/wait"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

func TestTheListsOfStrategiesAgree(t *testing.T) {
	require.Equal(t, catalog.Strategies(), slices.Sorted(maps.Keys(strategies)))
	field, _ := reflect.TypeFor[catalog.Spec]().FieldByName("Strategy")
	var offered []catalog.Strategy
	for name := range strings.FieldsSeq(field.Tag.Get("oneof")) {
		offered = append(offered, catalog.Strategy(name))
	}
	require.ElementsMatch(t, catalog.Strategies(), offered)
}

func TestWhenALimitIsReached(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		total, stall time.Duration
		progress     []time.Duration // the pause before each step
		ends         time.Duration
		cause        string
	}{
		"no limit":                      {ends: time.Hour},
		"a stall, after older progress": {total: 10 * s, stall: s, ends: s, cause: "loading its keys made no progress for 1s"},
		"progress puts off the stall":   {stall: 2 * s, progress: []time.Duration{s, s, s}, ends: 5 * s, cause: "loading its keys made no progress for 2s"},
		"but not the total":             {total: 4 * s, stall: 2 * s, progress: []time.Duration{s, s, s}, ends: 4 * s, cause: "loading its keys took longer than 4s"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var clock progressClock
				clock.advance()
				time.Sleep(time.Minute)
				start := time.Now()
				canceled := make(chan bool)
				limit := models.TimeLimit{Total: models.Duration(c.total), Stall: models.Duration(c.stall)}
				err := clock.within(t.Context(), limit, func(ctx context.Context) error {
					for _, pause := range c.progress {
						time.Sleep(pause)
						clock.advance()
					}
					time.Sleep(time.Hour) // deaf to ctx, like a call to a Redis that hangs
					ended := ctx.Err() != nil
					go func() { canceled <- ended }()
					return nil
				})
				require.Equal(t, c.ends, time.Since(start))
				if c.cause == "" {
					require.NoError(t, err)
				} else {
					require.EqualError(t, err, c.cause)
				}
				require.Equal(t, c.cause != "", <-canceled)
			})
		})
	}
}

func TestAllOfABatchsWorkRunsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		total, err := eachWork(t.Context(), models.Batch{Work: make([]models.Work, 500)}, func(models.Work) (models.Applied, error) {
			time.Sleep(time.Second)
			return models.Applied{Outcome: models.Outcome{Published: 1}}, nil
		})
		require.NoError(t, err)
		require.Equal(t, 500, total.Published)
		require.Equal(t, time.Second, time.Since(start))
	})
}

func TestALargeBatchRunsInPartsAndWorkThatHangsDelaysThemOnlyBriefly(t *testing.T) {
	const parts = 5
	batch := models.Batch{Work: slices.Repeat([]models.Work{{Targets: make(models.Targets, 500)}}, parts*keysAtOnce/500)}
	for took, inAll := range map[time.Duration]time.Duration{time.Millisecond: parts * time.Millisecond, time.Hour: liftAfter + time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := eachWork(t.Context(), batch, func(models.Work) (models.Applied, error) {
				time.Sleep(took)
				return models.Applied{}, nil
			})
			require.NoError(t, err)
			require.Equal(t, inAll, time.Since(start))
		})
	}
}

func TestOneSlowWorkDoesNotLiftTheBoundOnALargeBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const atOnce = keysAtOnce / 500
		batch := models.Batch{Work: slices.Repeat([]models.Work{{Targets: make(models.Targets, 500)}}, 10*atOnce)}
		var started, running atomic.Int32
		_, err := eachWork(t.Context(), batch, func(models.Work) (models.Applied, error) {
			defer running.Add(-1)
			if now := running.Add(1); now > atOnce {
				return models.Applied{}, fmt.Errorf("%d run at once", now)
			}
			if started.Add(1) == 1 {
				time.Sleep(time.Hour)
			}
			time.Sleep(liftAfter / 2)
			return models.Applied{}, nil
		})
		require.NoError(t, err)
	})
}

// oneByOne is a strategy whose chunks have one key.
type oneByOne struct{ strategy }

func (oneByOne) chunkSize() int { return 1 }

func TestARetryKeepsNoSlotOfItsModelWhileItWaitsForASharedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := modelsOfOneTable(newConnections(func() int { return 4 }), 1)[0]
		shared := &m.connections.troubled
		shared.taken.Store(2)
		var running atomic.Int64
		finish, done := make(chan struct{}), make(chan error)
		go func() {
			done <- m.inChunks(t.Context(), chunking{keys: 10, stuck: true, progress: &progressClock{model: &m.progress}, do: func(context.Context, int, int) error {
				running.Add(1)
				defer running.Add(-1)
				<-finish
				return nil
			}})
		}()
		synctest.Wait()
		require.Zero(t, running.Load())
		require.True(t, m.slots.TryAcquire(slotsPerModel))
		m.slots.Release(slotsPerModel)

		shared.release()
		shared.release()
		synctest.Wait()
		require.EqualValues(t, 1, running.Load(), "the first chunk runs alone")
		require.Nil(t, m.progress.last.Load())
		finish <- struct{}{}
		synctest.Wait()
		require.EqualValues(t, 2, running.Load())
		require.NotNil(t, m.progress.last.Load(), "a finished chunk is progress")

		close(finish)
		require.NoError(t, <-done)
		require.Zero(t, shared.taken.Load())
		require.True(t, m.slots.TryAcquire(slotsPerModel))
	})
}

func modelsOfOneTable(c *connections, n int) (all []*modelRefresher) {
	table := c.newTableSlots()
	for range n {
		all = append(all, newModelRefresher(&catalog.Model{Spec: catalog.Spec{Strategy: catalog.Upsert}}, oneByOne{}, c, table))
	}
	return all
}

// query stands in for one of a model that takes so long, and counts those that have a connection.
func query(ctx context.Context, m *modelRefresher, took time.Duration, connected *atomic.Int32) {
	turn, err := chunkGate{model: m}.Enter(ctx)
	if err != nil {
		return
	}
	turn.Connected()
	connected.Add(1)
	err = wait.Sleep(ctx, took)
	connected.Add(-1)
	turn.Leave(err)
}

func TestOneTablesQueriesNeverTakeTheLastConnection(t *testing.T) {
	for total, atFirst := range map[int]int32{2: 1, 4: 3, 6: 4, 16: 8} {
		synctest.Test(t, func(t *testing.T) {
			c := newConnections(func() int { return total })
			var connected atomic.Int32
			var queries sync.WaitGroup
			for _, m := range modelsOfOneTable(c, 50) {
				queries.Go(func() { query(t.Context(), m, time.Hour, &connected) })
			}
			synctest.Wait()
			require.Equal(t, atFirst, connected.Load())
			time.Sleep(time.Minute)
			require.EqualValues(t, total-1, connected.Load(), "long queries make way for the table's other models")
			queries.Wait()
			require.Zero(t, c.troubled.taken.Load())
		})
	}
}

func TestAQueryThatWaitsForItsTableStartsWhenTroubledModelsFreeConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConnections(func() int { return 4 })
		all := modelsOfOneTable(c, 3)
		retried, hanging, healthy := all[0], all[1], all[2]
		for range 2 {
			_, err := retried.acquire(t.Context(), true)
			require.NoError(t, err)
		}
		var connected atomic.Int32
		go query(t.Context(), hanging, time.Hour, &connected)
		time.Sleep(2 * longQuery)
		go query(t.Context(), healthy, time.Hour, &connected)
		synctest.Wait()
		require.EqualValues(t, 1, connected.Load())
		retried.release(true)
		synctest.Wait()
		require.EqualValues(t, 2, connected.Load())
	})
}

func TestASlotGrantedToACanceledWaiterWakesThoseThatDependOnIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &slots{limit: func() int { return 1 }}
		second := &slots{limit: func() int { return 1 - int(first.taken.Load()) }}
		first.dependents = []*slots{second}
		require.NoError(t, first.acquire(t.Context()))
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _ = first.acquire(ctx) }()
		go func() { _ = second.acquire(t.Context()) }()
		synctest.Wait()

		first.mu.Lock() // the slot passes to the waiter before that can leave the line
		cancel()
		first.taken.Add(-1)
		first.grant()
		first.mu.Unlock()
		synctest.Wait()
		require.Zero(t, first.taken.Load())
		require.EqualValues(t, 1, second.taken.Load())
	})
}

func TestWhenAModelIsTroubled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := modelsOfOneTable(newConnections(func() int { return 16 }), 1)[0]
		var connected atomic.Int32
		go query(t.Context(), m, 3*longQuery, &connected)
		time.Sleep(2 * longQuery)
		require.True(t, m.health.troubled(), "a query runs long")
		time.Sleep(2 * longQuery)
		require.False(t, m.health.troubled(), "it succeeded")

		timed, cancel := context.WithTimeout(t.Context(), 2*longQuery)
		defer cancel()
		query(timed, m, time.Hour, &connected)
		require.True(t, m.health.troubled(), "a long query failed")
		query(t.Context(), m, time.Millisecond, &connected)
		require.False(t, m.health.troubled())

		cut, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		query(cut, m, time.Hour, &connected)
		require.True(t, m.health.troubled(), "a query was canceled")
	})
}

func TestOtherWorkOnAModelPutsOffAStallOnlyDuringTheWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := modelsOfOneTable(newConnections(func() int { return 16 }), 1)[0]
		others, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		go wait.Every(others, 300*time.Millisecond, m.progress.advance)
		require.True(t, m.slots.TryAcquire(slotsPerModel))
		time.AfterFunc(10*time.Second, func() { m.slots.Release(1) })

		start, clock := time.Now(), &progressClock{model: &m.progress}
		err := clock.within(t.Context(), models.TimeLimit{Stall: models.Duration(time.Second)}, func(ctx context.Context) error {
			return m.inChunks(ctx, chunking{keys: 1, progress: clock, do: func(ctx context.Context, _, _ int) error { return wait.Sleep(ctx, time.Hour) }})
		})
		require.ErrorContains(t, err, "no progress")
		require.Equal(t, 10900*time.Millisecond, time.Since(start))
	})
}

func TestPatternsMatchByTheirEnds(t *testing.T) {
	prefix, matches := patternMatcher([]string{"page:1:{*}", "page:22:{*}:en"})
	require.Equal(t, "page:", prefix)
	for key, want := range map[string]bool{"page:1:": true, "page:1:x": true, "page:22:x:en": true, "page:22:en": false, "page:11:x": false} {
		require.Equal(t, want, matches(key), key)
	}
}
