package batcher

import (
	"context"
	"slices"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/starter/pending"
)

// nextToSave returns a chunk that should go to the store now, or nil.
func (q *Queue) nextToSave() *chunk {
	if time.Since(q.saveFailed) < time.Second {
		return nil
	}
	limit := saveAfter
	if q.flushing {
		limit = saveAfterFlush
	}
	overdue := func(c *chunk) bool { return !c.unsavedSince.IsZero() && time.Since(c.unsavedSince) >= limit }
	for _, c := range q.running {
		if overdue(c) && len(c.batch.Work) > 0 {
			return c
		}
	}
	// A small chunk frees too little memory to be worth a write. The newest is the last to be needed.
	crowded := q.overflow.bytes.Load() >= saveBytes
	for _, c := range slices.Backward(q.waiting) {
		if overdue(c) || crowded && c.inMemory >= batchBytes/16 {
			return c
		}
	}
	return nil
}

// save writes a chunk's keys to the store. It releases the queue's lock meanwhile. Only Run calls it,
// so a waiting chunk cannot be taken in that time, though a running one can finish.
func (q *Queue) save(ctx context.Context, c *chunk) {
	c.open = false
	batch, dirty := c.batch, c.dirty
	q.mu.Unlock()
	if dirty != nil {
		batch = dirty.Batch(c.Origin)
	}
	rows, err := q.overflow.save(ctx, batch)
	q.mu.Lock()
	if err != nil {
		q.saveFailed = time.Now()
		return
	}
	index := slices.Index(q.waiting, c)
	if index < 0 && !slices.Contains(q.running, c) {
		q.overflow.markDelivered(rows)
		return
	}
	c.rows = append(c.rows, rows...)
	c.unsavedSince = time.Time{}
	c.item.Update(func(w *pending.Work) { w.Unsaved = pending.None })
	if index < 0 {
		return
	}
	c.dirty = models.Dirty{}
	c.batch = models.Batch{}
	q.setInMemory(c, 0)
	q.changed.Broadcast()
	if index > 0 && q.waiting[index-1].size+c.size < batchBytes && q.waiting[index-1].inMemory == 0 {
		q.joinNext(index - 1) // or a long wait would leave a chunk for every few seconds
	}
}
