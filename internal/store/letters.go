package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
)

// MaxOpenLetters bounds one model's open dead letters. Further keys are deleted like the rest, and
// counted in the attempts of one letter that has no key.
const MaxOpenLetters = 1000

const overflowHash = "overflow" // that letter's KeyHash

// letterRow keeps a key as bytes, since it need not be UTF-8, and is indexed by its hash, since it may be long.
type letterRow struct {
	ID         uint64
	Model      string
	KeyHash    string
	RawKey     []byte
	Origin     models.Origin `gorm:"serializer:json"`
	Cause      string
	Attempts   int
	Status     models.LetterStatus
	WorkflowID string
	FirstAt    time.Time
	LastAt     time.Time
	ClosedAt   *time.Time
}

func (letterRow) TableName() string { return "unstale_dead_letters" }

func (r letterRow) letter() models.DeadLetter {
	return models.DeadLetter{
		ID: r.ID, Model: r.Model, Key: string(r.RawKey), Change: r.Origin, Cause: r.Cause, Attempts: r.Attempts,
		Status: r.Status, WorkflowID: r.WorkflowID, FirstAt: r.FirstAt, LastAt: r.LastAt, ClosedAt: r.ClosedAt,
	}
}

func hashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// AddLetters records failures of one model's keys. Each letter needs its Key, Cause, Change and
// WorkflowID. A key that has one already gets another attempt; if that was ignored, it stays so.
func (s *Store) AddLetters(ctx context.Context, model string, letters []models.DeadLetter) error {
	return s.change(ctx, "record dead letters", func(tx *gorm.DB) error {
		var known []letterRow
		if err := tx.Select("key_hash", "status").Where("model = ? AND status <> ?", model, models.Resolved).Find(&known).Error; err != nil {
			return err
		}
		listed := map[string]bool{}
		room := MaxOpenLetters
		for _, row := range known {
			listed[row.KeyHash] = true
			if row.Status == models.Open {
				room--
			}
		}
		var rows []letterRow
		var rest letterRow
		for _, l := range letters {
			row := letterRow{
				Model: model, KeyHash: hashKey(l.Key), RawKey: []byte(l.Key), Origin: l.Change, Cause: strings.ToValidUTF8(l.Cause, "?"),
				Attempts: 1, Status: models.Open, WorkflowID: l.WorkflowID, FirstAt: now(), LastAt: now(),
			}
			switch {
			case listed[row.KeyHash]:
				rows = append(rows, row)
			case room > 0:
				rows = append(rows, row)
				room--
			default:
				row.KeyHash = overflowHash
				row.RawKey = nil
				row.Attempts = rest.Attempts + 1
				rest = row
			}
		}
		if rest.Attempts > 0 {
			if err := upsertLetters(tx, []letterRow{rest}); err != nil {
				return err
			}
		}
		return upsertLetters(tx, rows)
	})
}

func upsertLetters(tx *gorm.DB, rows []letterRow) error {
	for chunk := range slices.Chunk(rows, 50) {
		again := append(clause.AssignmentColumns([]string{"origin", "cause", "workflow_id", "last_at"}),
			clause.Assignment{Column: clause.Column{Name: "attempts"}, Value: gorm.Expr("attempts + ?", chunk[0].Attempts)},
			clause.Assignment{Column: clause.Column{Name: "closed_at"}, Value: gorm.Expr("CASE WHEN status = ? THEN closed_at END", models.Ignored)},
			clause.Assignment{Column: clause.Column{Name: "status"}, Value: gorm.Expr("CASE WHEN status = ? THEN status ELSE ? END", models.Ignored, models.Open)},
		)
		if err := tx.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "model"}, {Name: "key_hash"}}, DoUpdates: again}).Create(chunk).Error; err != nil {
			return err
		}
	}
	return nil
}

// ResolveLetters closes the open letters of keys that have been made right.
func (s *Store) ResolveLetters(ctx context.Context, model string, keys []string) error {
	var open []string
	if err := openLetters(s.with(ctx), model).Pluck("key_hash", &open).Error; err != nil {
		return wrap("read dead letters", err)
	}
	slices.Sort(open)
	var resolved []string
	for _, key := range keys {
		if i, found := slices.BinarySearch(open, hashKey(key)); found {
			resolved = append(resolved, open[i])
		}
	}
	if len(resolved) == len(open)-1 && slices.Contains(open, overflowHash) {
		resolved = open
	}
	if len(resolved) == 0 {
		return nil
	}
	return s.change(ctx, "close dead letters", func(tx *gorm.DB) error {
		return closeLetters(openLetters(tx, model).Where("key_hash IN ?", resolved), models.Resolved).Error
	})
}

func openLetters(db *gorm.DB, model string) *gorm.DB {
	return db.Model(&letterRow{}).Where(&letterRow{Model: model, Status: models.Open})
}

func closeLetters(selected *gorm.DB, status models.LetterStatus) *gorm.DB {
	return selected.Updates(&letterRow{Status: status, ClosedAt: new(now())})
}

// LetterFilter selects the dead letters that fit all its fields that are set.
type LetterFilter struct {
	ID     uint64
	Model  string
	Key    string
	Status models.LetterStatus
	// Before is the id that the last page ended with. Pages come newest first.
	Before uint64
}

func (f LetterFilter) apply(db *gorm.DB) *gorm.DB {
	db = db.Model(&letterRow{}).Where(&letterRow{ID: f.ID, Model: f.Model, Status: f.Status})
	if f.Key != "" {
		db = db.Where("key_hash = ?", hashKey(f.Key))
	}
	if f.Before > 0 {
		db = db.Where("id < ?", f.Before)
	}
	return db
}

// Letters lists dead letters, newest first.
func (s *Store) Letters(ctx context.Context, f LetterFilter, limit int) ([]models.DeadLetter, error) {
	var rows []letterRow
	err := f.apply(s.with(ctx)).Order("id DESC").Limit(limit).Find(&rows).Error
	return convertAll(rows, letterRow.letter), wrap("list dead letters", err)
}

// IgnoreLetters closes open letters without refreshing their keys, and returns how many.
func (s *Store) IgnoreLetters(ctx context.Context, f LetterFilter) (n int64, err error) {
	f.Status = models.Open
	err = s.change(ctx, "ignore dead letters", func(tx *gorm.DB) error {
		closed := closeLetters(f.apply(tx), models.Ignored)
		n = closed.RowsAffected
		return closed.Error
	})
	return n, err
}
