package batcher

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/pending"
)

// Batches start and end in any order. No key may be in two runs, and every change must be pending,
// as old as its batch, until a run that began after it has ended.
func TestAKeyRunsOnceAtATimeAndNoChangeIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type started struct {
			Run
			items  []*pending.Item
			covers map[string]pending.Seq // by key, the latest change that it will apply
		}
		tracker := &pending.Tracker{}
		running := &RunningKeys{Pending: tracker, Claims: func(string) bool { return true }}
		var runs []started
		changes := map[string][]pending.Seq{} // by key, those that are not applied yet

		start := func(dirty models.Dirty) {
			batch := &Batch{item: tracker.Begin(""), dirty: dirty, older: map[string]*pending.Item{}}
			for _, keys := range dirty {
				for key := range keys {
					changes[key] = append(changes[key], tracker.Latest())
				}
			}
			running.JoinFreed(batch)
			byModel, run := batch.ByModel(), started{covers: map[string]pending.Seq{}}
			for model, c := range byModel {
				run.items = append(run.items, tracker.Add(pending.Work{Age: c.Age, Model: model}))
			}
			run.Run = running.Start(context.Background(), dirty.Batch(models.Origin{}), 0, func(model string) pending.Age { return byModel[model].Age })
			batch.HandedOver()
			for _, work := range run.Batch.Work {
				for _, key := range work.Targets.Keys() {
					for _, other := range runs {
						require.NotContains(t, other.covers, key)
					}
					run.covers[key] = tracker.Latest()
				}
			}
			runs = append(runs, run)
		}
		end := func(i int) (freed bool) {
			run := runs[i]
			runs = slices.Delete(runs, i, i+1)
			for key, latest := range run.covers {
				changes[key] = slices.DeleteFunc(changes[key], func(seq pending.Seq) bool { return seq <= latest })
			}
			freed = running.End(run.Run)
			for _, item := range run.items {
				item.Done()
			}
			return freed
		}
		t.Repeat(map[string]func(*rapid.T){
			"start": func(t *rapid.T) {
				dirty := models.Dirty{}
				for range rapid.IntRange(0, 8).Draw(t, "keys") {
					scope := models.Scope{Model: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "model"), Size: rapid.SampledFrom([]models.ChangeSize{"", models.Large}).Draw(t, "size")}
					dirty.In(scope).Add(fmt.Sprint(scope.Model, rapid.IntRange(0, 12).Draw(t, "id")), "")
				}
				start(dirty)
			},
			"end": func(t *rapid.T) {
				if len(runs) == 0 {
					t.Skip()
				}
				end(rapid.IntRange(0, len(runs)-1).Draw(t, "run"))
			},
			"": func(t *rapid.T) {
				for key, seqs := range changes {
					if len(seqs) > 0 {
						require.LessOrEqual(t, tracker.OldestStale(func(w pending.Work) bool { return w.Delays(key[:1]) }), seqs[0], key)
					}
				}
			},
		})
		for start(models.Dirty{}); len(runs) > 0; {
			if end(0) {
				start(models.Dirty{})
			}
		}
		require.Empty(t, tracker.List())
		for key, seqs := range changes {
			require.Empty(t, seqs, key)
		}
	})
}

func TestSharedIndexesAgreesWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string) models.KeySet {
			return models.KeySetOf(rapid.SliceOfN(rapid.StringMatching(`[ab]{0,6}`), 0, 100).Draw(t, name))
		}
		a, b := draw("a").Targets(), draw("b")
		var want []int
		for i, target := range a {
			if b.Has(target.Key) {
				want = append(want, i)
			}
		}
		require.Equal(t, want, sharedIndexes(a, b.Targets()))
	})
}

func TestABatchMayWaitForItsKeysAndDeletesNeverDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := &RunningKeys{Pending: &pending.Tracker{}, Claims: func(model string) bool { return model == "fills" }}
		start := func(model string) Run {
			return running.Start(t.Context(), numbered(model, 0, 3).Batch(models.Origin{}), time.Minute, nil)
		}
		began, first := time.Now(), start("fills")
		start("deletes")
		require.Equal(t, 3, start("deletes").Batch.Len())
		require.Zero(t, time.Since(began))

		time.AfterFunc(time.Second, func() { running.End(first) })
		require.Equal(t, 3, start("fills").Batch.Len())
		require.Equal(t, time.Second, time.Since(began))
	})
}
