package store

import (
	"context"
	"time"

	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
)

// jobRow is models.Job with the tags of its table, so each converts to the other.
type jobRow struct {
	ID         string
	Kind       models.JobKind
	Status     models.JobStatus
	Paused     bool
	Error      string
	Task       models.Task     `gorm:"serializer:json"`
	Progress   models.Progress `gorm:"serializer:json"`
	CreatedAt  time.Time
	FinishedAt *time.Time
	Request    string
}

func (jobRow) TableName() string { return "unstale_jobs" }

func (r jobRow) job() models.Job { return models.Job(r) }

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
	return s.with(ctx).Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns(columns)}).Create(new(jobRow(job))).Error
}

// SaveProgress records a job's progress, unless it has ended.
func (s *Store) SaveProgress(ctx context.Context, job models.Job) error {
	running := s.with(ctx).Model(&jobRow{ID: job.ID}).Where("status = ?", models.Running)
	return wrap("record job "+job.ID, running.Select("progress").Updates(new(jobRow(job))).Error)
}

// Job reads a job as it was last recorded.
func (s *Store) Job(ctx context.Context, id string) (models.Job, error) {
	var row jobRow
	err := s.with(ctx).Take(&row, "id = ?", id).Error
	return row.job(), wrap("read job "+id, err)
}

// JobFilter selects the jobs that fit all its fields that are set.
type JobFilter struct {
	Kind   models.JobKind
	Status models.JobStatus
	// Before is the id that the last page ended with. Pages come newest first.
	Before string
}

// Jobs lists jobs, newest first.
func (s *Store) Jobs(ctx context.Context, f JobFilter, limit int) ([]models.Job, error) {
	query := s.with(ctx).Where(&jobRow{Kind: f.Kind, Status: f.Status})
	if f.Before != "" {
		query = query.Where("(created_at, id) < (?)", s.with(ctx).Model(&jobRow{}).Select("created_at", "id").Where("id = ?", f.Before))
	}
	var rows []jobRow
	err := query.Order("created_at DESC, id DESC").Limit(limit).Find(&rows).Error
	return convertAll(rows, jobRow.job), wrap("list jobs", err)
}
