package store

import (
	"context"

	"gorm.io/gorm"
)

// Park keeps keys until their switch has ended.
func (s *Store) Park(ctx context.Context, rows []Queued) error {
	return s.change(ctx, "park keys", func(tx *gorm.DB) error { return tx.CreateInBatches(rows, 4).Error })
}

// RowKind selects queued rows by what they hold.
type RowKind string

// The kinds, as conditions in SQL.
const (
	SignalRows  RowKind = "model = ''"
	BacklogRows RowKind = "model <> ''" // keys that were paused, or that overflowed from a reader's memory
)

// ReadyQueued returns the oldest rows of a kind that this term has not taken, apart from those that
// wait for one of these switches.
func (l *Lease) ReadyQueued(ctx context.Context, kind RowKind, pausing []uint64, limit int) (rows []Queued, err error) {
	query := l.store.with(ctx).Where("taken_in < ?", l.State.Term).Where(string(kind))
	if len(pausing) > 0 {
		query = query.Where("paused_by NOT IN ?", pausing)
	}
	err = query.Order("id").Limit(limit).Find(&rows).Error
	return rows, wrap("read queued keys", err)
}

// TakeQueued records that this term has the keys of these rows. A later one gets them again.
func (l *Lease) TakeQueued(ctx context.Context, rows []Queued) error {
	return wrap("take queued keys", l.store.with(ctx).Model(&Queued{}).Where("id IN ?", ids(rows)).Update("taken_in", l.State.Term).Error)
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
