package store

import (
	"context"
	"time"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

type switchRow struct {
	ID     uint64
	Model  string
	Table  string `gorm:"column:table_name"`
	Tenant string
	models.Setting
	Reason    string
	CreatedAt time.Time
	ExpiresAt *time.Time
	EndedAt   *time.Time
	EndReason string
}

func (switchRow) TableName() string { return "unstale_switches" }

func (r switchRow) asSwitch() models.Switch {
	return models.Switch{
		ID: r.ID, Selector: models.Selector{Model: r.Model, Table: r.Table, Tenant: r.Tenant}, Setting: r.Setting,
		Reason: r.Reason, CreatedAt: r.CreatedAt, ExpiresAt: r.ExpiresAt, EndedAt: r.EndedAt, EndReason: r.EndReason,
	}
}

// AddSwitch puts a switch in force, and sets its ID and CreatedAt.
func (s *Store) AddSwitch(ctx context.Context, sw *models.Switch) error {
	row := switchRow{Model: sw.Model, Table: sw.Table, Tenant: sw.Tenant, Setting: sw.Setting, Reason: sw.Reason, ExpiresAt: sw.ExpiresAt}
	err := s.change(ctx, "record a switch", func(tx *gorm.DB) error { return tx.Create(&row).Error })
	*sw = row.asSwitch()
	return err
}

// EndSwitch ends a switch, if it is in force, and returns it.
func (s *Store) EndSwitch(ctx context.Context, id uint64, reason string) (models.Switch, error) {
	var row switchRow
	err := s.change(ctx, "end a switch", func(tx *gorm.DB) error {
		ended := &switchRow{EndedAt: new(now()), EndReason: reason}
		if err := tx.Model(&switchRow{}).Where("id = ? AND ended_at IS NULL", id).Updates(ended).Error; err != nil {
			return err
		}
		return tx.Take(&row, "id = ?", id).Error
	})
	return row.asSwitch(), err
}

// Switches lists those in force or, with ended, all of them, newest first. before is the id that
// the last page ended with, or zero.
func (s *Store) Switches(ctx context.Context, ended bool, before uint64, limit int) ([]models.Switch, error) {
	query := s.with(ctx)
	if !ended {
		query = query.Where("ended_at IS NULL")
	}
	if before > 0 {
		query = query.Where("id < ?", before)
	}
	var rows []switchRow
	err := query.Order("id DESC").Limit(limit).Find(&rows).Error
	return convertAll(rows, switchRow.asSwitch), wrap("list switches", err)
}

func (s *Store) endExpiredSwitches(ctx context.Context) error {
	for _, sw := range s.Snapshot().Switches {
		if sw.ExpiresAt != nil && sw.ExpiresAt.Before(now()) {
			if _, err := s.EndSwitch(ctx, sw.ID, "expired"); err != nil {
				return err
			}
		}
	}
	return nil
}
