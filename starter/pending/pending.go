// Package pending lists the work that has been read and is not finished. The checkpoint, freshness
// and sync move only past what it no longer lists.
//
// Whoever hands work on adds the new Item before it marks the old one done, so that the work is
// never missing from the list.
package pending

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/unstale/unstale/internal/wait"
)

// Seq numbers the batches of changes in the order in which they were read, from 1.
type Seq uint64

const (
	// Unknown is older than every batch. It is the age of keys that may have been stale for any time.
	Unknown Seq = 0
	// None is younger than every batch.
	None Seq = math.MaxUint64
)

// Age says how far back some work reaches.
type Age struct {
	// Stale is the oldest batch that is not in the cache until the work is done.
	Stale Seq
	// Unsaved is the oldest batch that a crash would lose if the checkpoint passed it.
	Unsaved Seq
}

// Older returns the age of two pieces of work together.
func (a Age) Older(b Age) Age {
	return Age{Stale: min(a.Stale, b.Stale), Unsaved: min(a.Unsaved, b.Unsaved)}
}

// Work describes one piece of unfinished work.
type Work struct {
	Age
	// Model is empty if the work may concern any model.
	Model string
	// Reason completes "waiting for".
	Reason string
	Keys   int
	// Recorded marks a sweep or paused keys, which the state lists whether or not anything runs.
	Recorded bool
}

// Delays reports whether the work keeps a model or, given none, any model from being fresh.
func (w Work) Delays(model string) bool {
	return w.Stale != None && (model == "" || w.Model == "" || w.Model == model)
}

// Tracker is the list. It is safe for concurrent use, and its zero value is empty.
type Tracker struct {
	mu      sync.Mutex
	latest  Seq
	items   map[*Item]struct{}
	changed wait.Cond
}

// Item is an entry of the list.
type Item struct {
	tracker *Tracker
	work    Work
}

// Begin adds the next batch, which may concern any model.
func (t *Tracker) Begin(reason string) *Item {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest++
	return t.add(Work{Age: Age{Stale: t.latest, Unsaved: t.latest}, Reason: reason})
}

// Add adds work that stems from earlier batches.
func (t *Tracker) Add(work Work) *Item {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.add(work)
}

func (t *Tracker) add(work Work) *Item {
	if t.items == nil {
		t.items = map[*Item]struct{}{}
	}
	item := &Item{tracker: t, work: work}
	t.items[item] = struct{}{}
	return item
}

// Latest is the newest batch.
func (t *Tracker) Latest() Seq {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest
}

// SafeBefore returns the first batch that a crash could lose, which may be one that has yet to begin.
func (t *Tracker) SafeBefore() Seq {
	t.mu.Lock()
	defer t.mu.Unlock()
	first := t.latest + 1
	for item := range t.items {
		first = min(first, item.work.Unsaved)
	}
	return first
}

// List returns all the work, as it is at one moment.
func (t *Tracker) List() []Work {
	t.mu.Lock()
	defer t.mu.Unlock()
	list := make([]Work, 0, len(t.items))
	for item := range t.items {
		list = append(list, item.work)
	}
	return list
}

// OldestStale returns the least Stale of the selected work, or None.
func (t *Tracker) OldestStale(selects func(Work) bool) Seq {
	oldest := None
	for _, work := range t.List() {
		if selects(work) {
			oldest = min(oldest, work.Stale)
		}
	}
	return oldest
}

// maxReasons bounds the answer of Await.
const maxReasons = 10

// Await waits until no selected work is left. If ctx ends first, it returns that work's reasons.
func (t *Tracker) Await(ctx context.Context, selects func(Work) bool) (reasons []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.changed.Until(ctx, &t.mu, func() bool { // the reasons tell how it ended
		reasons = reasons[:0]
		for item := range t.items {
			if selects(item.work) {
				reasons = append(reasons, item.work.Reason)
			}
		}
		return len(reasons) == 0
	})
	slices.Sort(reasons)
	reasons = slices.Compact(reasons)
	return reasons[:min(len(reasons), maxReasons)]
}

// Age returns the age to give work that is handed on from this item. That work is in memory only,
// so it is unsaved even if this item is saved.
func (i *Item) Age() Age {
	i.tracker.mu.Lock()
	defer i.tracker.mu.Unlock()
	return Age{Stale: i.work.Stale, Unsaved: min(i.work.Unsaved, i.tracker.latest)}
}

// Update changes the item's work.
func (i *Item) Update(change func(*Work)) {
	i.tracker.mu.Lock()
	defer i.tracker.mu.Unlock()
	change(&i.work)
	i.tracker.changed.Broadcast()
}

// Include makes the item as old as other work that has joined it.
func (i *Item) Include(age Age) {
	i.Update(func(w *Work) { w.Age = w.Older(age) })
}

// Absorb makes the item stand for another's work too, and removes the other.
func (i *Item) Absorb(other *Item) {
	i.Update(func(w *Work) {
		w.Age = w.Older(other.work.Age)
		w.Keys += other.work.Keys
		delete(i.tracker.items, other)
	})
}

// SetReason says what the item waits for now.
func (i *Item) SetReason(reason string) {
	i.Update(func(w *Work) { w.Reason = reason })
}

// Done removes the item.
func (i *Item) Done() {
	i.Update(func(*Work) { delete(i.tracker.items, i) })
}
