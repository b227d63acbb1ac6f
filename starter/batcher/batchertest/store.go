// Package batchertest has a store in memory, for the tests of what uses a batcher.Queue.
package batchertest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/unstale/unstale/models"
)

// Store is a batcher.Store. Its zero value is empty.
type Store struct {
	mu     sync.Mutex
	rows   map[uint64]models.Batch
	lastID uint64
	fault  error
}

// Fail makes every save fail with an error or, given nil, work again.
func (s *Store) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = err
}

// SaveOverflow implements batcher.Store.
func (s *Store) SaveOverflow(_ context.Context, batch models.Batch) ([]uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		return nil, s.fault
	}
	if s.rows == nil {
		s.rows = map[uint64]models.Batch{}
	}
	s.lastID++
	s.rows[s.lastID] = batch
	return []uint64{s.lastID}, nil
}

// LoadOverflow implements batcher.Store.
func (s *Store) LoadOverflow(_ context.Context, rows []uint64) (batches []models.Batch, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range rows {
		batches = append(batches, s.rows[id])
	}
	return batches, nil
}

// DeleteOverflow implements batcher.Store.
func (s *Store) DeleteOverflow(_ context.Context, rows []uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.rows, func(id uint64, _ models.Batch) bool { return slices.Contains(rows, id) })
	return nil
}

// Keys returns all the keys that a restart would find.
func (s *Store) Keys() models.KeySet {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := models.KeySet{}
	for _, batch := range s.rows {
		for _, work := range batch.Work {
			keys.AddTargets(work.Targets)
		}
	}
	return keys
}
