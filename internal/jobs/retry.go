package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// retry loads the keys of dead letters again.
type retry struct{}

func (retry) phases(models.Task, *catalog.Model) []phase {
	return []phase{{"dead letters", (*pager).fromLetters}}
}

// handle fills the keys even under fill: cached, since only a load shows that their fault is gone.
func (retry) handle(ctx context.Context, h *handler) error { return h.write(ctx, h.Fill) }

func (p *pager) fromLetters(ctx context.Context) (bool, error) {
	filter := store.LetterFilter{ID: p.task.DeadLetter, Model: p.task.Model, Status: models.Open, Before: uint64(p.Count)}
	if filter.ID != 0 {
		filter.Status = "" // an ignored one too
	}
	letters, err := p.Store.Letters(ctx, filter, min(p.size, refresh.ChunkKeys))
	if err != nil {
		return false, err
	}
	dirty := models.Dirty{}
	for _, letter := range letters {
		p.Count = int64(letter.ID)
		if letter.Key != "" {
			dirty.In(models.Scope{Model: letter.Model}).Add(letter.Key, "")
		}
	}
	p.Total = 1 << 62 // ids say nothing of how far it has come
	return len(letters) < min(p.size, refresh.ChunkKeys), p.offer(ctx, p.Catalog.Batch(dirty, models.Origin{}))
}

// retryDeadLetters starts a retry for each model that has open dead letters, unless it is paused or
// one of the running jobs is such a retry.
func (j *Jobs) retryDeadLetters(ctx context.Context, all catalog.Catalog, running []models.Job) error {
	snapshot := j.Store.Snapshot()
	var errs []error
	for _, m := range all {
		_, paused := m.PausedBy(snapshot.Switches)
		retrying := slices.ContainsFunc(running, func(job models.Job) bool { return job.Kind == models.RetryJob && job.Task.Model == m.Name })
		if snapshot.DeadLetters[m.Name] == 0 || paused || retrying {
			continue
		}
		_, err := j.Start(ctx, models.RetryJob, Idempotency{}, func() (models.Task, error) {
			return models.Task{Model: m.Name, Reason: "scheduled"}, nil
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
