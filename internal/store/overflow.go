package store

import (
	"context"
	"errors"
	"slices"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// idsAtOnce bounds the ids in one statement.
const idsAtOnce = 500

// SaveOverflow keeps keys that this reader will load again, and returns their rows. They count as
// taken in this term, so ReadyQueued gives them only to a later reader.
func (l *Lease) SaveOverflow(ctx context.Context, batch models.Batch) ([]uint64, error) {
	var rows []Queued
	batch.Origin.Transactions = 0 // they have been counted
	for _, work := range batch.Work {
		for _, part := range (models.Batch{Origin: batch.Origin, Work: []models.Work{work}}).Split(len(work.Targets)) {
			rows = append(rows, Queued{Model: work.Model, TakenIn: l.State.Term, KeyCount: part.Len(), Batch: part})
		}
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
		if len(rows) < len(page) {
			return nil, errors.New("read a backlog of keys: some of it is gone; another reader has taken over, or the state was restored")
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

// LeftModels lists the models of the rows that earlier readers saved with SaveOverflow.
func (l *Lease) LeftModels(ctx context.Context) (names []string, err error) {
	left := l.store.with(ctx).Model(&Queued{}).Where("paused_by = 0 AND taken_in < ?", l.State.Term).Where(string(BacklogRows))
	err = left.Distinct().Pluck("model", &names).Error
	return names, wrap("list the backlogs of keys", err)
}
