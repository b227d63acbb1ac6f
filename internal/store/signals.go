package store

import (
	"context"
	"slices"
	"time"

	"gorm.io/gorm"

	"github.com/unstale/unstale/models"
)

// IDLife is how long a signal's id is remembered.
const IDLife = 24 * time.Hour

// Signal is a service's change, reduced to its keys.
type Signal struct {
	ID      string
	Table   models.TableName
	Dirtied []models.DirtyKey
	// Waiting is saved in place of Dirtied while the primary lacks the signal's version.
	Waiting *Waiting
	// Duplicate is set by the store, for an ID that it has had before.
	Duplicate bool
}

// Waiting is a signal that arrived before its commit.
type Waiting struct {
	ID       uint64
	Row      models.RowID `gorm:"column:row_id;serializer:json"`
	Version  []byte
	Deletes  bool
	Deadline time.Time
	// Known is the keys that the signal named, and Unkeyed the sweeps that are needed if its row
	// never comes to name the rest.
	Known   models.Batch `gorm:"serializer:json"`
	Unkeyed models.Batch `gorm:"serializer:json"`
}

// Queued is dirty keys that the binlog will not bring again, kept until their workflow is done.
type Queued struct {
	ID uint64
	// PausedBy is the switch that they wait for, if any.
	PausedBy uint64
	// Model is empty for the keys of signals, which may be of several.
	Model string
	// TakenIn is the term of the reader that has them in a batch. Any other takes them again.
	TakenIn  int64
	KeyCount int
	Batch    models.Batch `gorm:"serializer:json"`
}

// signalID records that a signal's id has been seen.
type signalID struct {
	Hash   string `gorm:"primaryKey"`
	SeenAt time.Time
}

// Accept makes signals durable in one transaction, and marks those whose ids it has had before.
// queue gives the rows for the rest.
func (s *Store) Accept(ctx context.Context, signals []*Signal, queue func([]*Signal) []Queued) error {
	return s.enqueue(ctx, "save signals", func(tx *gorm.DB) ([]Queued, error) {
		if err := markDuplicates(tx, signals); err != nil {
			return nil, err
		}
		var ready []*Signal
		var waiting []*Waiting
		for _, signal := range signals {
			switch {
			case signal.Duplicate:
			case signal.Waiting != nil:
				waiting = append(waiting, signal.Waiting)
			default:
				ready = append(ready, signal)
			}
		}
		return queue(ready), createAll(tx, waiting, 50)
	})
}

// enqueue adds rows for the relay, and leaves the snapshot alone. Instances take turns, so that ids
// are committed in order and no two of them accept one signal's id.
func (s *Store) enqueue(ctx context.Context, what string, do func(tx *gorm.DB) ([]Queued, error)) error {
	defer s.announce()
	return wrap(what, s.with(ctx).Transaction(func(tx *gorm.DB) error {
		if s.Shared {
			if err := tx.Model(&State{ID: 1}).Update("revision", gorm.Expr("revision")).Error; err != nil {
				return err
			}
		}
		rows, err := do(tx)
		if err != nil {
			return err
		}
		return createAll(tx, rows, 4)
	}))
}

func markDuplicates(tx *gorm.DB, signals []*Signal) error {
	named := slices.DeleteFunc(slices.Clone(signals), func(s *Signal) bool { return s.ID == "" })
	for chunk := range slices.Chunk(named, 200) {
		var hashes, seen []string
		for _, signal := range chunk {
			hashes = append(hashes, hashKey(signal.ID))
		}
		if err := tx.Model(&signalID{}).Where("hash IN ?", hashes).Pluck("hash", &seen).Error; err != nil {
			return err
		}
		var rows []signalID
		for i, signal := range chunk {
			signal.Duplicate = slices.Contains(seen, hashes[i])
			if !signal.Duplicate {
				seen = append(seen, hashes[i])
				rows = append(rows, signalID{Hash: hashes[i], SeenAt: now()})
			}
		}
		if err := createAll(tx, rows, len(chunk)); err != nil {
			return err
		}
	}
	return nil
}

// ForgetIDs deletes the ids that are older than IDLife.
func (s *Store) ForgetIDs(ctx context.Context) error {
	return wrap("forget old ids", s.with(ctx).Where("seen_at < ?", now().Add(-IDLife)).Delete(&signalID{}).Error)
}

// WaitingIDs lists the signals that wait for their versions.
func (s *Store) WaitingIDs(ctx context.Context) (ids []uint64, err error) {
	err = s.with(ctx).Model(&Waiting{}).Pluck("id", &ids).Error
	return ids, wrap("list waiting signals", err)
}

// WaitingAfter returns a page of those signals.
func (s *Store) WaitingAfter(ctx context.Context, id uint64, limit int) (rows []Waiting, err error) {
	err = s.with(ctx).Where("id > ?", id).Order("id").Limit(limit).Find(&rows).Error
	return rows, wrap("read waiting signals", err)
}

// EndWaiting replaces waiting signals with their keys.
func (s *Store) EndWaiting(ctx context.Context, ids []uint64, rows []Queued) error {
	return s.enqueue(ctx, "queue waiting signals", func(tx *gorm.DB) ([]Queued, error) {
		return rows, tx.Delete(&Waiting{}, ids).Error
	})
}
