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

// AddDoubts records keys that a sweep has left in doubt.
func (s *Store) AddDoubts(ctx context.Context, sweep models.Job, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	return s.change(ctx, "record keys in doubt", func(tx *gorm.DB) error {
		return addPages(tx, models.DoubtPage{Model: sweep.Task.Model, Job: sweep.ID, Late: sweep.Task.Late}, keys)
	})
}

// addPages stores keys in copies of a page.
func addPages(tx *gorm.DB, page models.DoubtPage, keys []string) error {
	models.SortKeys(keys)
	var pages []models.DoubtPage
	for chunk := range slices.Chunk(slices.Compact(keys), doubtPageKeys) {
		page.KeyCount, page.Keys = len(chunk), models.TargetsOf(chunk)
		pages = append(pages, page)
	}
	return createAll(tx, pages, 4)
}

// NextDoubts returns a model's first page after the one with that id. Past the last, its ID is zero.
func (s *Store) NextDoubts(ctx context.Context, model string, after uint64) (page models.DoubtPage, err error) {
	err = s.with(ctx).Where("model = ? AND id > ?", model, after).Order("id").Limit(1).Find(&page).Error
	return page, wrap("read keys in doubt", err)
}

// RemoveDoubts takes keys off a page.
func (s *Store) RemoveDoubts(ctx context.Context, id uint64, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	removed := models.KeySetOf(keys)
	return s.change(ctx, "settle keys in doubt", func(tx *gorm.DB) error {
		var page models.DoubtPage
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
		row := models.KeptKeys{Model: model}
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

// Unkeep moves the selected keys from those that are the application's to those in doubt, and counts them.
func (s *Store) Unkeep(ctx context.Context, model string, selects func(key string) bool) (count int, err error) {
	err = s.change(ctx, "put kept keys in doubt", func(tx *gorm.DB) error {
		row := models.KeptKeys{Model: model}
		if err := tx.Where("model = ?", model).Find(&row).Error; err != nil {
			return err
		}
		keys := slices.DeleteFunc(row.Keys.Keys(), func(key string) bool { return !selects(key) })
		count = len(keys)
		if count == 0 {
			return nil
		}
		row.Keys = slices.DeleteFunc(row.Keys, func(t models.Target) bool { return selects(t.Key) })
		if err := tx.Save(&row).Error; err != nil {
			return err
		}
		var last models.DoubtPage // they join the list of the last sweep
		if err := tx.Where("model = ?", model).Order("id DESC").Limit(1).Find(&last).Error; err != nil {
			return err
		}
		return addPages(tx, models.DoubtPage{Model: model, Job: last.Job, Late: last.Late}, keys)
	})
	return count, err
}
