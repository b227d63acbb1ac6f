package refresh_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/internal/testenv"
)

// startBlocked has more models of table a than there are connections, whose loads all hang, and returns a key of each.
func startBlocked(t *testing.T) (e *refreshtest.Env, keys []string, unblock func()) {
	specs := twoModels
	for i := range 2 * refreshtest.Connections {
		specs += refreshtest.Blockable(fmt.Sprint("m", i))
		keys = append(keys, fmt.Sprintf("m%d:1", i))
	}
	e = refreshtest.Start(t, refreshtest.Tables, specs)
	e.Load(keys...)
	return e, keys, e.Block()
}

func TestOneTablesModelsLeaveAConnectionForOtherTables(t *testing.T) {
	e, keys, unblock := startBlocked(t)
	var refreshes sync.WaitGroup
	refreshes.Go(func() {
		_, err := e.Refresh(t.Context(), e.Batch(keys...))
		assert.NoError(t, err)
	})
	e.AwaitBlocked(refreshtest.Connections - 1)
	require.Empty(t, limited(t, e, ample, e.Batch("b:1")).Unfinished)
	unblock()
	refreshes.Wait()
}

func TestAllLoadsOfTroubledModelsShareHalfOfTheConnections(t *testing.T) {
	e, keys, unblock := startBlocked(t)
	for _, key := range keys {
		ctx, cancel := context.WithCancel(t.Context())
		var cut sync.WaitGroup
		cut.Go(func() { _, _ = e.Refresh(ctx, e.Batch(key)) })
		e.AwaitBlocked(1)
		cancel()
		cut.Wait()
		e.AwaitBlocked(0)
	}
	var loads sync.WaitGroup
	for i, key := range keys {
		loads.Go(func() {
			var err error
			if i%2 == 0 {
				_, err = e.Refresh(t.Context(), e.Batch(key))
			} else {
				_, err = e.Examine(t.Context(), e.Catalog.Named(fmt.Sprint("m", i)), []string{key}, true)
			}
			assert.NoError(t, err)
		})
	}
	e.AwaitBlocked(refreshtest.Connections / 2)
	require.Empty(t, limited(t, e, ample, e.Batch("a:1", "b:1")).Unfinished, "a healthy model goes on, even of the same table")
	e.AwaitBlocked(refreshtest.Connections / 2)
	unblock()
	loads.Wait()
}

func TestOnlyTheModelThatKeptTheOthersWaitingIsSlow(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables, twoModels+refreshtest.Blockable("stuck")+`
  m: {table: b, key: "m:{id}", strategy: rebuild, query: "SELECT v, SLEEP(0.5) AS slept FROM b WHERE id = :id"}`)
	e.Block()
	testenv.Eventually(t, func() error { // a pause of a server can make b as late as m
		if slow := limited(t, e, second, e.Batch("b:1", "m:1", "stuck:1")).Slow; len(slow) != 1 || slow[0] != "m" {
			return fmt.Errorf("the slow models are %v", slow)
		}
		return nil
	})
	require.Empty(t, limited(t, e, second, e.Batch("m:1")).Slow, "alone, it keeps none waiting")
}
