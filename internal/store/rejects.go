package store

import (
	"context"
	"strings"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// keptRejects is how many of the latest rejects are kept.
const keptRejects = 1000

// AddRejects records rejects, which need their Kind, Subject and Cause.
func (s *Store) AddRejects(ctx context.Context, rejects []models.Reject) error {
	if len(rejects) == 0 {
		return nil
	}
	for i := range rejects {
		rejects[i].At = now()
		rejects[i].Cause = strings.ToValidUTF8(rejects[i].Cause, "?")
	}
	return wrap("record rejects", s.with(ctx).Transaction(func(tx *gorm.DB) error {
		if err := createAll(tx, rejects, 100); err != nil {
			return err
		}
		return tx.Where("id + ? <= ?", keptRejects, rejects[len(rejects)-1].ID).Delete(&models.Reject{}).Error
	}))
}

// Rejects lists rejects, newest first. before is the id that the last page ended with, or zero.
func (s *Store) Rejects(ctx context.Context, before uint64, limit int) (rejects []models.Reject, err error) {
	query := s.with(ctx).Order("id DESC").Limit(limit)
	if before > 0 {
		query = query.Where("id < ?", before)
	}
	err = query.Find(&rejects).Error
	return rejects, wrap("list rejects", err)
}
