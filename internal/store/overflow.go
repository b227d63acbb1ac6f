package store

import (
	"context"
	"slices"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// overflowModel marks, in Queued.Model, the rows that have overflowed from the reader's memory. No
// model can have this name.
const overflowModel = "(overflow)"

// idsAtOnce bounds the ids in one statement.
const idsAtOnce = 500

// SaveOverflow keeps keys that this reader will load again, and returns their rows. They count as
// taken in this term, so TakeQueued gives them only to a later reader.
func (l *Lease) SaveOverflow(ctx context.Context, batch models.Batch) ([]uint64, error) {
	var rows []Queued
	batch.Origin.Transactions = 0 // they have been counted
	for _, part := range batch.Split(batch.Len()) {
		rows = append(rows, Queued{Model: overflowModel, TakenIn: l.State.Term, KeyCount: part.Len(), Batch: part})
	}
	err := l.store.with(ctx).Transaction(func(tx *gorm.DB) error { return createAll(tx, rows, 1) })
	return ids(rows), wrap("save a backlog of keys", err)
}

// LoadOverflow reads the keys of rows from SaveOverflow.
func (l *Lease) LoadOverflow(ctx context.Context, rowIDs []uint64) (batches []models.Batch, err error) {
	for page := range slices.Chunk(rowIDs, idsAtOnce) {
		var rows []Queued
		if err := l.store.with(ctx).Find(&rows, page).Error; err != nil {
			return nil, wrap("read a backlog of keys", err)
		}
		for _, row := range rows {
			batches = append(batches, row.Batch)
		}
	}
	return batches, nil
}

// DeleteOverflow deletes rows from SaveOverflow.
func (l *Lease) DeleteOverflow(ctx context.Context, rowIDs []uint64) error {
	for page := range slices.Chunk(rowIDs, idsAtOnce) {
		if err := l.store.with(ctx).Delete(&Queued{}, page).Error; err != nil {
			return wrap("delete a backlog of keys", err)
		}
	}
	return nil
}
