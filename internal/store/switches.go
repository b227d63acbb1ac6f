package store

import (
	"context"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// AddSwitch puts a switch in force.
func (s *Store) AddSwitch(ctx context.Context, sw *models.Switch) error {
	return s.change(ctx, "record a switch", func(tx *gorm.DB) error { return tx.Create(sw).Error })
}

// EndSwitch ends a switch, if it is in force, and returns it.
func (s *Store) EndSwitch(ctx context.Context, id uint64, reason string) (sw models.Switch, err error) {
	err = s.change(ctx, "end a switch", func(tx *gorm.DB) error {
		ended := &models.Switch{EndedAt: new(now()), EndReason: reason}
		if err := tx.Model(&models.Switch{}).Where("id = ? AND ended_at IS NULL", id).Updates(ended).Error; err != nil {
			return err
		}
		return tx.Take(&sw, "id = ?", id).Error
	})
	return sw, err
}

// Switches lists those in force or, with ended, all of them, newest first. before is the id that
// the last page ended with, or zero.
func (s *Store) Switches(ctx context.Context, ended bool, before uint64, limit int) (switches []models.Switch, err error) {
	query := s.with(ctx)
	if !ended {
		query = query.Where("ended_at IS NULL")
	}
	if before > 0 {
		query = query.Where("id < ?", before)
	}
	err = query.Order("id DESC").Limit(limit).Find(&switches).Error
	return switches, wrap("list switches", err)
}
