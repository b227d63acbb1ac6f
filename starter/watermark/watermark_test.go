package watermark

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/starter/health"
	"github.com/unstale/unstale/starter/pending"
)

// A rig is a running Progress. It is that Progress's only feed, its cache and its count of syncs.
type rig struct {
	Progress
	tracker pending.Tracker

	mu              sync.Mutex
	committed, read int
	log             int // rises at a failover
	delayed         map[string]Delay
	cacheFault      error
	announced       map[string]time.Time
	safe            pending.Seq
}

func newRig(ctx context.Context) *rig {
	r := &rig{}
	r.Progress = Progress{Pending: &r.tracker, Feeds: []Feed{r}, Cache: r, Syncs: r, Health: health.New(slog.New(slog.DiscardHandler))}
	r.Restore(time.Time{}, map[string]time.Time{"a": {}, "b": {}})
	go r.Run(ctx)
	return r
}

func (r *rig) with(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rig) Mark(context.Context, time.Time) (Mark, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	end, log := r.committed, r.log
	return Mark{Delayed: maps.Clone(r.delayed), Check: func() (err error) {
		r.with(func() {
			if r.read < end || r.log != log {
				err = errors.New("the log to be read")
			}
		})
		return err
	}}, nil
}

func (r *rig) Commit(_ context.Context, before pending.Seq) error {
	r.with(func() { r.safe = before })
	return nil
}

func (r *rig) Verify(context.Context) (err error) {
	r.with(func() { err = r.cacheFault })
	return err
}

func (r *rig) Announce(_ context.Context, freshAt map[string]time.Time) {
	r.with(func() { r.announced = freshAt })
}

func (r *rig) Asked() int64 { return 0 }

func (r *rig) freshAt(model string) (at time.Time) {
	r.with(func() { at = r.announced[model] })
	return at
}

// handOn makes one model's pending work of a new batch.
func (r *rig) handOn(model string) *pending.Item {
	batch := r.tracker.Begin("a batch")
	defer batch.Done()
	return r.tracker.Add(pending.Work{Age: batch.Age(), Model: model, Reason: "work of " + model})
}

func (r *rig) syncFor(model string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return r.Sync(ctx, model)
}

// Changes are committed, read and applied in any order, and syncs begin at any time. Neither a
// model's freshness nor a sync may pass a change that is not applied, and both must pass all the rest.
func TestFreshnessAndSyncAreNeverEarly(t *testing.T) {
	type change struct {
		model   string
		at      time.Time
		item    *pending.Item // once it is read
		applied bool
	}
	type syncCall struct {
		model    string
		changes  int // that were committed before it
		returned chan struct{}
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			r := newRig(ctx)
			var changes []*change
			var syncs []syncCall
			read := func() {
				changes[r.read].item = r.handOn(changes[r.read].model)
				r.with(func() { r.read++ })
			}
			apply := func(c *change) {
				c.applied = true
				c.item.Done()
			}
			t.Repeat(map[string]func(*rapid.T){
				"commit": func(t *rapid.T) {
					changes = append(changes, &change{model: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "model"), at: time.Now()})
					r.with(func() { r.committed++ })
				},
				"read": func(t *rapid.T) {
					if r.read == len(changes) {
						t.Skip()
					}
					read()
				},
				"apply": func(t *rapid.T) {
					if r.read == 0 {
						t.Skip()
					}
					apply(changes[rapid.IntRange(0, r.read-1).Draw(t, "change")])
				},
				"sync": func(t *rapid.T) {
					call := syncCall{rapid.SampledFrom([]string{"a", "b", ""}).Draw(t, "model"), len(changes), make(chan struct{})}
					syncs = append(syncs, call)
					go func() {
						if len(r.Sync(ctx, call.model)) == 0 {
							close(call.returned)
						}
					}()
				},
				"wait": func(t *rapid.T) { time.Sleep(time.Duration(rapid.IntRange(1, 700).Draw(t, "ms")) * time.Millisecond) },
				"": func(t *rapid.T) {
					synctest.Wait()
					for i, c := range changes {
						require.True(t, c.applied || !r.freshAt(c.model).After(c.at), "freshness has passed change %d", i)
						for _, call := range syncs {
							select {
							case <-call.returned:
								require.True(t, c.applied || i >= call.changes || call.model != "" && call.model != c.model, "a sync has passed change %d", i)
							default:
							}
						}
					}
				},
			})
			for r.read < len(changes) {
				read()
			}
			for _, c := range changes {
				apply(c)
			}
			for _, call := range syncs {
				<-call.returned
			}
			time.Sleep(2 * tick)
			require.LessOrEqual(t, time.Since(r.freshAt("a")), 2*tick)
		})
	})
}

func TestAStuckModelLagsAloneAndCatchesUpStepByStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t.Context())
		time.Sleep(time.Second)
		first := r.handOn("a")
		time.Sleep(time.Hour)
		r.handOn("a")
		time.Sleep(10 * time.Minute)
		common, behind := r.Freshness()
		require.LessOrEqual(t, time.Since(common.At), tick)
		require.Len(t, behind, 1)
		require.Equal(t, "work of a", behind["a"].Reason)
		require.InDelta(t, 70, time.Since(behind["a"].At).Minutes(), 0.1)
		require.Empty(t, r.syncFor("b"))
		require.Equal(t, []string{"work of a"}, r.syncFor("a"))

		first.Done()
		time.Sleep(time.Second)
		require.InDelta(t, 10, time.Since(r.freshAt("a")).Minutes(), 1)
	})
}

func TestAFeedThatHoldsBackOneModelDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t.Context())
		time.Sleep(time.Second)
		since := time.Now()
		r.with(func() { r.delayed = map[string]Delay{"a": {since, "a version"}} })
		time.Sleep(time.Minute)
		require.Equal(t, since, r.freshAt("a"))
		require.LessOrEqual(t, time.Since(r.freshAt("b")), tick)
		require.Empty(t, r.syncFor("b"))
		require.Equal(t, []string{"a version"}, r.syncFor("a"))
		require.Equal(t, []string{"a version"}, r.syncFor(""))
	})
}

func TestASyncOutlivesAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t.Context())
		r.with(func() { r.committed = 10 })
		require.Equal(t, []string{"the log to be read"}, r.syncFor(""))
		time.AfterFunc(time.Second, func() { r.with(func() { r.log, r.committed = 1, 0 }) })
		require.Empty(t, r.syncFor(""))
	})
}

func TestNothingIsFreshThatTheCacheMayHaveLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t.Context())
		time.Sleep(time.Second + tick/2)
		r.with(func() { r.cacheFault = errors.New("Redis is down") })
		require.Equal(t, []string{"Redis is down"}, r.syncFor("a"))
		time.Sleep(time.Minute)
		require.Greater(t, time.Since(r.freshAt("a")), time.Minute)

		r.tracker.Add(pending.Work{Age: pending.Age{Stale: pending.Unknown, Unsaved: pending.None}, Model: "a", Reason: "a sweep"})
		r.with(func() { r.cacheFault = nil })
		time.Sleep(time.Second)
		require.Zero(t, r.freshAt("a"))
		require.LessOrEqual(t, time.Since(r.freshAt("b")), tick)
	})
}

func TestFeedsAreToldOnlyOfSafeWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t.Context())
		checkpointer := Checkpointer{Pending: &r.tracker, Feeds: []Feed{r}}
		r.handOn("a").Done()
		second := r.handOn("a")
		r.handOn("b").Done()
		require.NoError(t, checkpointer.Commit(t.Context()))
		require.EqualValues(t, 2, r.safe)
		second.Update(func(w *pending.Work) { w.Unsaved = pending.None })
		require.NoError(t, checkpointer.Commit(t.Context()))
		require.EqualValues(t, 4, r.safe)
	})
}
