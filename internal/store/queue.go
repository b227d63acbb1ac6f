package store

import (
	"context"

	"gorm.io/gorm"
)

// Park keeps keys until their switch has ended.
func (s *Store) Park(ctx context.Context, rows []Queued) error {
	return s.change(ctx, "park keys", func(tx *gorm.DB) error { return tx.CreateInBatches(rows, 4).Error })
}

// TakeQueued returns the oldest rows that wait for no switch in force and are not taken yet.
func (l *Lease) TakeQueued(ctx context.Context, pausing []uint64, limit int) (rows []Queued, err error) {
	query := l.store.with(ctx).Where("taken_in < ?", l.State.Term)
	if len(pausing) > 0 {
		query = query.Where("paused_by NOT IN ?", pausing)
	}
	if err = query.Order("id").Limit(limit).Find(&rows).Error; err == nil && len(rows) > 0 {
		err = l.store.with(ctx).Model(&Queued{}).Where("id IN ?", ids(rows)).Update("taken_in", l.State.Term).Error
	}
	return rows, wrap("take queued keys", err)
}

// ReturnQueued makes the rows that were taken, and not finished, ready to take again. It leaves
// those of SaveOverflow, which were never taken.
func (l *Lease) ReturnQueued(ctx context.Context) error {
	return wrap("return queued keys", l.store.with(ctx).Model(&Queued{}).Where("taken_in = ? AND model <> ?", l.State.Term, overflowModel).Update("taken_in", 0).Error)
}

// FinishQueued deletes rows whose keys a crash can no longer lose.
func (s *Store) FinishQueued(ctx context.Context, ids []uint64) error {
	return s.change(ctx, "finish queued keys", func(tx *gorm.DB) error { return tx.Delete(&Queued{}, ids).Error })
}

func ids(rows []Queued) []uint64 {
	ids := make([]uint64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return ids
}
