package pending

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A piece is an item, beside the batches whose changes it carries.
type piece struct {
	item    *Item
	batches []Seq
	saved   bool
}

// Work is begun, handed on, joined, saved and finished in any order. No batch may count as safe
// while a piece that was never saved has its changes, nor as in the cache while any piece has.
func TestNoUnfinishedBatchIsPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tracker Tracker
		var pieces []*piece
		everSaved := map[*piece]bool{}
		pick := func(t *rapid.T) *piece {
			if len(pieces) == 0 {
				t.Skip()
			}
			return rapid.SampledFrom(pieces).Draw(t, "piece")
		}
		remove := func(p *piece) { pieces = slices.DeleteFunc(pieces, func(o *piece) bool { return o == p }) }
		t.Repeat(map[string]func(*rapid.T){
			"begin": func(*rapid.T) {
				item := tracker.Begin("a batch")
				pieces = append(pieces, &piece{item: item, batches: []Seq{tracker.Latest()}})
			},
			"hand on": func(t *rapid.T) {
				from := pick(t)
				next := &piece{item: tracker.Add(Work{Age: from.item.Age(), Model: "m"}), batches: slices.Clone(from.batches)}
				everSaved[next] = everSaved[from]
				pieces = append(pieces, next)
			},
			"join": func(t *rapid.T) {
				into, other := pick(t), pick(t)
				if into == other || everSaved[into] != everSaved[other] {
					t.Skip()
				}
				into.item.Absorb(other.item)
				into.batches = append(into.batches, other.batches...)
				into.saved = into.saved && other.saved
				remove(other)
			},
			"save": func(t *rapid.T) {
				p := pick(t)
				p.item.Update(func(w *Work) { w.Unsaved = None })
				p.saved = true
				everSaved[p] = true
			},
			"finish": func(t *rapid.T) {
				p := pick(t)
				p.item.Done()
				remove(p)
			},
			"": func(t *rapid.T) {
				stale, unsaved, allSaved := None, tracker.Latest()+1, true
				for _, p := range pieces {
					stale = min(stale, slices.Min(p.batches))
					allSaved = allSaved && p.saved
					if !everSaved[p] {
						unsaved = min(unsaved, slices.Min(p.batches))
					}
				}
				require.Equal(t, stale, tracker.OldestStale(func(w Work) bool { return w.Delays("m") }))
				require.LessOrEqual(t, tracker.SafeBefore(), unsaved)
				require.Equal(t, allSaved, tracker.SafeBefore() > tracker.Latest(), "only work in memory holds the checkpoint back")
			},
		})
	})
}

func TestAwaitWaitsOnlyForTheSelectedWorkAndNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tracker Tracker
		batch := tracker.Begin("a batch")
		tracker.Add(Work{Age: batch.Age(), Model: "stuck", Reason: "a lock"})
		tracker.Add(Work{Age: Age{Stale: None, Unsaved: 1}, Reason: "a second delete"})
		time.AfterFunc(time.Second, batch.Done)
		await := func(model string) []string {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return tracker.Await(ctx, func(w Work) bool { return w.Delays(model) })
		}
		start := time.Now()
		require.Empty(t, await("healthy"))
		require.Equal(t, time.Second, time.Since(start))
		require.Equal(t, []string{"a lock"}, await("stuck"))
		require.Equal(t, []string{"a lock"}, await(""))
	})
}
