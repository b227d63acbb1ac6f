package store

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// migrations run in order, each once. MySQL cannot roll DDL back, so each must be safe to repeat.
var migrations = []func(*gorm.DB) error{
	func(db *gorm.DB) error {
		return db.AutoMigrate(&models.State{}, &models.Shape{}, &models.Sweep{}, &models.Queued{},
			&models.DeadLetter{}, &models.Job{}, &models.Switch{}, &models.Tally{},
			&models.SignalID{}, &models.Waiting{}, &models.Reject{}, &models.OwedPurge{})
	},
	func(db *gorm.DB) error {
		return db.AutoMigrate(&models.RetiredKeyspace{}, &models.DoubtPage{}, &models.KeptKeys{})
	},
}

type migration struct {
	Version   int `gorm:"primaryKey;autoIncrement:false"`
	AppliedAt time.Time
}

func (s *Store) migrate(ctx context.Context) error {
	return s.with(ctx).Connection(func(db *gorm.DB) error {
		if s.Shared {
			const lock = "CONCAT('unstale:', LEFT(DATABASE(), 50))"
			if err := db.Exec("DO GET_LOCK(" + lock + ", 25)").Error; err != nil {
				return err
			}
			defer db.Session(&gorm.Session{NewDB: true}).Exec("DO RELEASE_LOCK(" + lock + ")")
			db = db.Set("gorm:table_options", "ENGINE=InnoDB CHARSET=utf8mb4 COLLATE=utf8mb4_bin")
		}
		db = db.Session(&gorm.Session{})
		if err := db.AutoMigrate(&migration{}); err != nil {
			return err
		}
		var applied int64
		if err := db.Model(&migration{}).Count(&applied).Error; err != nil {
			return err
		}
		if int(applied) > len(migrations) {
			return fmt.Errorf("it has format %d, from a newer unstale; this one knows %d, so upgrade it", applied, len(migrations))
		}
		for version := int(applied) + 1; version <= len(migrations); version++ {
			if err := migrations[version-1](db); err != nil {
				return fmt.Errorf("migrate to format %d: %w", version, err)
			}
			if err := db.Create(&migration{version, now()}).Error; err != nil {
				return err
			}
		}
		var first migration
		err := db.First(&first).Error
		s.CreatedAt = first.AppliedAt
		return err
	})
}
