package store

import (
	"context"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
)

const (
	doubtPageKeys = 1000
	// MaxKeptKeys bounds the keys that are recorded as the application's, for one model.
	MaxKeptKeys = 10_000
)

// DoubtPage lists some keys that a sweep left in doubt: they fit the model's template, and nothing
// shows whether they are its own, and so may be stale, or are other data of the application's.
type DoubtPage struct {
	ID    uint64
	Model string
	// Job is the sweep's. When that ends, its pages replace those of earlier sweeps that are as Late.
	Job      string
	Late     bool
	KeyCount int
	Keys     models.Targets `gorm:"column:key_names;serializer:json"`
}

// keptKeys are those keys in doubt that an operator has called the application's.
type keptKeys struct {
	Model string         `gorm:"primaryKey"`
	Keys  models.Targets `gorm:"column:key_names;serializer:json"`
}

// AddDoubts records keys that a sweep has left in doubt.
func (s *Store) AddDoubts(ctx context.Context, sweep models.Job, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return s.change(ctx, "record keys in doubt", func(tx *gorm.DB) error {
		return addPages(tx, DoubtPage{Model: sweep.Task.Model, Job: sweep.ID, Late: sweep.Task.Late}, keys)
	})
}

// addPages stores keys in copies of a page.
func addPages(tx *gorm.DB, page DoubtPage, keys []string) error {
	models.SortKeys(keys)
	var pages []DoubtPage
	for chunk := range slices.Chunk(slices.Compact(keys), doubtPageKeys) {
		page.KeyCount = len(chunk)
		page.Keys = models.TargetsOf(chunk)
		pages = append(pages, page)
	}
	return createAll(tx, pages, 4)
}

// NextDoubts returns a model's first page after the one with that id. Past the last, its ID is zero.
func (s *Store) NextDoubts(ctx context.Context, model string, after uint64) (page DoubtPage, err error) {
	err = s.with(ctx).Where("model = ? AND id > ?", model, after).Order("id").Limit(1).Find(&page).Error
	return page, wrap("read keys in doubt", err)
}

// ListDoubts returns up to doubtPageKeys of a model's keys in doubt, from the pages whose ids follow
// after. It joins pages, because a slow sweep leaves many small ones. If more remain, next is the
// value of after that lists them; otherwise it is zero.
func (s *Store) ListDoubts(ctx context.Context, model string, after uint64) (keys []string, next uint64, err error) {
	for {
		page, err := s.NextDoubts(ctx, model, after)
		if err != nil || page.ID == 0 {
			return keys, 0, err
		}
		if len(keys)+len(page.Keys) > doubtPageKeys {
			return keys, after, nil
		}
		keys = append(keys, page.Keys.Keys()...)
		after = page.ID
	}
}

// RemoveDoubts takes keys off a page.
func (s *Store) RemoveDoubts(ctx context.Context, id uint64, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	removed := models.KeySetOf(keys)
	return s.change(ctx, "settle keys in doubt", func(tx *gorm.DB) error {
		var page DoubtPage
		if err := tx.Where("id = ?", id).Find(&page).Error; err != nil || page.ID == 0 {
			return err
		}
		page.Keys = slices.DeleteFunc(page.Keys, func(t models.Target) bool { return removed.Has(t.Key) })
		page.KeyCount = len(page.Keys)
		if page.KeyCount == 0 {
			return tx.Delete(&page).Error
		}
		return tx.Save(&page).Error
	})
}

// Keep records that keys are the application's, and returns how many of them found room.
func (s *Store) Keep(ctx context.Context, model string, keys []string) (recorded int, err error) {
	err = s.change(ctx, "record the application's keys", func(tx *gorm.DB) error {
		row := keptKeys{Model: model}
		if err := tx.Where("model = ?", model).Find(&row).Error; err != nil {
			return err
		}
		kept := models.KeySetOf(row.Keys.Keys())
		for _, key := range keys {
			if kept.Has(key) || len(kept) < MaxKeptKeys {
				kept.Add(key, "")
				recorded++
			}
		}
		row.Keys = kept.Targets()
		return tx.Clauses(clause.OnConflict{UpdateAll: true}).Create(&row).Error
	})
	return recorded, err
}

// Unkeep takes the selected keys off those that are the application's.
func (s *Store) Unkeep(ctx context.Context, model string, selects func(key string) bool) error {
	return s.change(ctx, "forget kept keys", func(tx *gorm.DB) error {
		_, err := unkeep(tx, model, selects)
		return err
	})
}

// Reopen is Unkeep, and puts those keys in doubt. It counts them.
func (s *Store) Reopen(ctx context.Context, model string, selects func(key string) bool) (count int, err error) {
	err = s.change(ctx, "put kept keys in doubt", func(tx *gorm.DB) error {
		keys, err := unkeep(tx, model, selects)
		count = len(keys)
		if err != nil || count == 0 {
			return err
		}
		var last DoubtPage // they join the list of the last sweep
		if err := tx.Where("model = ?", model).Order("id DESC").Limit(1).Find(&last).Error; err != nil {
			return err
		}
		return addPages(tx, DoubtPage{Model: model, Job: last.Job, Late: last.Late}, keys)
	})
	return count, err
}

func unkeep(tx *gorm.DB, model string, selects func(key string) bool) (keys []string, err error) {
	row := keptKeys{Model: model}
	if err := tx.Where("model = ?", model).Find(&row).Error; err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(row.Keys.Keys(), func(key string) bool { return !selects(key) })
	if len(keys) == 0 {
		return nil, nil
	}
	row.Keys = slices.DeleteFunc(row.Keys, func(t models.Target) bool { return selects(t.Key) })
	return keys, tx.Save(&row).Error
}
