package refresh

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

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
		total, err := eachWork(models.Batch{Work: make([]models.Work, 500)}, func(models.Work) (models.Applied, error) {
			time.Sleep(time.Second)
			return models.Applied{Outcome: models.Outcome{Published: 1}}, nil
		})
		require.NoError(t, err)
		require.Equal(t, 500, total.Published)
		require.Equal(t, time.Second, time.Since(start))
	})
}

// oneByOne is a strategy whose chunks have one key.
type oneByOne struct{ strategy }

func (oneByOne) chunkSize() int { return 1 }

func TestARetryKeepsNoSlotOfItsModelWhileItWaitsForASharedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, shared := newModelRefresher(nil, oneByOne{}), semaphore.NewWeighted(2)
		require.True(t, shared.TryAcquire(2))
		var running atomic.Int64
		finish, done := make(chan struct{}), make(chan error)
		go func() {
			done <- m.inChunks(t.Context(), 10, shared, func(int, int) error {
				running.Add(1)
				defer running.Add(-1)
				<-finish
				return nil
			})
		}()
		synctest.Wait()
		require.Zero(t, running.Load())
		require.True(t, m.slots.TryAcquire(slotsPerModel))
		m.slots.Release(slotsPerModel)

		shared.Release(2)
		synctest.Wait()
		require.EqualValues(t, 1, running.Load(), "the first chunk runs alone")
		require.Nil(t, m.progress.last.Load())
		finish <- struct{}{}
		synctest.Wait()
		require.EqualValues(t, 2, running.Load())
		require.NotNil(t, m.progress.last.Load(), "a finished chunk is progress")

		close(finish)
		require.NoError(t, <-done)
		require.True(t, shared.TryAcquire(2))
		require.True(t, m.slots.TryAcquire(slotsPerModel))
	})
}

func TestPatternsMatchByTheirEnds(t *testing.T) {
	prefix, matches := patternMatcher([]string{"page:1:{*}", "page:22:{*}:en"})
	require.Equal(t, "page:", prefix)
	for key, want := range map[string]bool{"page:1:": true, "page:1:x": true, "page:22:x:en": true, "page:22:en": false, "page:11:x": false} {
		require.Equal(t, want, matches(key), key)
	}
}
