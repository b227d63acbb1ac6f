package store

import (
	"context"

	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
)

// AddJob records a job that has been started. Its workflow may have recorded it first.
func (s *Store) AddJob(ctx context.Context, job models.Job) error {
	return wrap("record job "+job.ID, s.upsertJob(ctx, job, "request"))
}

// SaveJob records where a job stands.
func (s *Store) SaveJob(ctx context.Context, job models.Job) error {
	return wrap("record job "+job.ID, s.upsertJob(ctx, job, "status", "paused", "error", "progress", "finished_at"))
}

func (s *Store) upsertJob(ctx context.Context, job models.Job, columns ...string) error {
	job.CreatedAt = job.CreatedAt.UTC()
	return s.with(ctx).Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns(columns)}).Create(&job).Error
}

// SaveProgress records a job's progress, unless it has ended.
func (s *Store) SaveProgress(ctx context.Context, job models.Job) error {
	running := s.with(ctx).Model(&models.Job{ID: job.ID}).Where("status = ?", models.Running)
	return wrap("record job "+job.ID, running.Select("progress").Updates(&job).Error)
}

// Job reads a job as it was last recorded.
func (s *Store) Job(ctx context.Context, id string) (job models.Job, err error) {
	err = s.with(ctx).Take(&job, "id = ?", id).Error
	return job, wrap("read job "+id, err)
}

// JobFilter selects the jobs that fit all its fields that are set.
type JobFilter struct {
	Kind   models.JobKind
	Status models.JobStatus
	// Before is the id that the last page ended with. Pages come newest first.
	Before string
}

// Jobs lists jobs, newest first.
func (s *Store) Jobs(ctx context.Context, f JobFilter, limit int) (jobs []models.Job, err error) {
	query := s.with(ctx).Where(&models.Job{Kind: f.Kind, Status: f.Status})
	if f.Before != "" {
		query = query.Where("(created_at, id) < (?)", s.with(ctx).Model(&models.Job{}).Select("created_at", "id").Where("id = ?", f.Before))
	}
	err = query.Order("created_at DESC, id DESC").Limit(limit).Find(&jobs).Error
	return jobs, wrap("list jobs", err)
}
