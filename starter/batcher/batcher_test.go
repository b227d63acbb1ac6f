package batcher

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/pending"
)

// numbered returns so many keys of a model, from the one with that number on.
func numbered(model string, first, count int) models.Dirty {
	dirty := models.Dirty{}
	for i := range count {
		dirty.In(models.Scope{Model: model}).Add(fmt.Sprint(model, ":", first+i), "")
	}
	return dirty
}

// commitFor adds a transaction each millisecond, and returns the batches. finish ends each.
func commitFor(t *testing.T, duration time.Duration, budget *Budget, finish func(*Batcher, *Batch)) (batches []*Batch) {
	b := New(&pending.Tracker{}, budget)
	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	go b.Run(ctx)
	go func() {
		for i := 0; ctx.Err() == nil; i++ {
			time.Sleep(time.Millisecond)
			key := models.DirtyKey{Scope: models.Scope{Model: "m"}, Key: fmt.Sprint(i % 10)}
			_ = b.AddTransaction(ctx, &Transaction{Keys: []models.DirtyKey{key}, Time: time.Now()})
		}
	}()
	defer time.Sleep(time.Second) // for the goroutines to end
	for {
		select {
		case batch := <-b.Batches():
			batches = append(batches, batch)
			finish(b, batch)
		case <-ctx.Done():
			return batches
		}
	}
}

func TestTheBudgetGroupsTransactionsAndCollapsesTheirKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batches := commitFor(t, 10*time.Second, NewBudget(20), (*Batcher).Done)
		require.InDelta(t, 200+burst, len(batches), 1)
		require.Equal(t, 1, batches[0].Origin.Transactions, "the first did not start at once")
		require.InDelta(t, 50, batches[100].Origin.Transactions, 1)
		require.Equal(t, 10, batches[100].ByModel()["m"].Dirty.Len())
	})
}

func TestWithoutABudgetEachTransactionIsABatchWhileThereAreSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.InDelta(t, 1000, len(commitFor(t, time.Second, NewBudget(0), (*Batcher).Done)), 1)
		require.Len(t, commitFor(t, time.Second, NewBudget(0), func(*Batcher, *Batch) {}), minSlots)
	})
}

func TestBatchesThatNeedNoWorkflowCostAQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(20)
		batches := commitFor(t, 10*time.Second, budget, func(b *Batcher, batch *Batch) {
			budget.Refund()
			b.Done(batch)
		})
		require.InDelta(t, 800, len(batches), 4*burst)
	})
}

func TestCanceledWaitsLeaveTheBudgetAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(10)
		for range burst {
			require.NoError(t, budget.Spend(t.Context()))
		}
		start := time.Now()
		for range 50 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			require.Error(t, budget.Spend(ctx))
			cancel()
		}
		require.NoError(t, budget.Spend(t.Context()))
		require.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

func TestManyQueuesDelayASharedBatchByOneInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(20)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range 200 {
			go func() { _ = budget.Spend(ctx) }()
		}
		synctest.Wait()
		start := time.Now()
		require.NoError(t, budget.spend(ctx))
		require.Equal(t, 100*time.Millisecond, time.Since(start))
	})
}

func TestResubmittedKeysKeepTheirAgeAndMakeNoOtherModelOlder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, budget := &pending.Tracker{}, NewBudget(1)
		for range burst {
			tracker.Begin("an earlier batch").Done()
			budget.trySpend()
		}
		b := New(tracker, budget)
		go b.Run(t.Context())
		_, err := b.Resubmit(t.Context(), "old", Changes{Dirty: numbered("old", 0, 1), Age: pending.Age{Stale: 2, Unsaved: 2}})
		require.NoError(t, err)
		seq, err := b.AddVisible(t.Context(), numbered("new", 0, 1), models.Origin{})
		require.NoError(t, err)
		require.Equal(t, seq, tracker.OldestStale(func(w pending.Work) bool { return w.Delays("new") }))

		batch := <-b.Batches()
		require.EqualValues(t, 2, batch.ByModel()["old"].Age.Stale)
		require.Equal(t, seq, batch.ByModel()["new"].Age.Stale)
		batch.HandedOver()
		require.Empty(t, tracker.List())
	})
}
