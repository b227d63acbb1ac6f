package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
)

// MaxOpenLetters bounds one model's open dead letters. Further keys are deleted like the rest, and
// counted in the attempts of one letter that has no key.
const MaxOpenLetters = 1000

const overflow = "overflow" // that letter's KeyHash

func hashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// AddLetters records failures of one model's keys. Each letter needs its Key, Cause, Change and
// WorkflowID. A key that has one already gets another attempt; if that was ignored, it stays so.
func (s *Store) AddLetters(ctx context.Context, model string, letters []models.DeadLetter) error {
	return s.change(ctx, "record dead letters", func(tx *gorm.DB) error {
		var known []models.DeadLetter
		if err := tx.Select("key_hash", "status").Where("model = ? AND status <> ?", model, models.Resolved).Find(&known).Error; err != nil {
			return err
		}
		listed, room := map[string]bool{}, MaxOpenLetters
		for _, l := range known {
			if listed[l.KeyHash] = true; l.Status == models.Open {
				room--
			}
		}
		var rows []models.DeadLetter
		var rest models.DeadLetter
		for _, l := range letters {
			l.Model, l.KeyHash, l.RawKey, l.Cause = model, hashKey(l.Key), []byte(l.Key), strings.ToValidUTF8(l.Cause, "?")
			l.Status, l.Attempts, l.FirstAt, l.LastAt = models.Open, 1, now(), now()
			switch {
			case listed[l.KeyHash]:
				rows = append(rows, l)
			case room > 0:
				rows, room = append(rows, l), room-1
			default:
				l.KeyHash, l.RawKey, l.Attempts = overflow, nil, rest.Attempts+1
				rest = l
			}
		}
		if rest.Attempts > 0 {
			if err := upsertLetters(tx, []models.DeadLetter{rest}); err != nil {
				return err
			}
		}
		return upsertLetters(tx, rows)
	})
}

func upsertLetters(tx *gorm.DB, rows []models.DeadLetter) error {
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
	var mended []string
	for _, key := range keys {
		if i, found := slices.BinarySearch(open, hashKey(key)); found {
			mended = append(mended, open[i])
		}
	}
	if len(mended) == len(open)-1 && slices.Contains(open, overflow) {
		mended = open
	}
	if len(mended) == 0 {
		return nil
	}
	return s.change(ctx, "close dead letters", func(tx *gorm.DB) error {
		return closeLetters(openLetters(tx, model).Where("key_hash IN ?", mended), models.Resolved).Error
	})
}

func openLetters(db *gorm.DB, model string) *gorm.DB {
	return db.Model(&models.DeadLetter{}).Where(&models.DeadLetter{Model: model, Status: models.Open})
}

func closeLetters(selected *gorm.DB, status models.LetterStatus) *gorm.DB {
	return selected.Updates(&models.DeadLetter{Status: status, ClosedAt: new(now())})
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
	db = db.Model(&models.DeadLetter{}).Where(&models.DeadLetter{ID: f.ID, Model: f.Model, Status: f.Status})
	if f.Key != "" {
		db = db.Where("key_hash = ?", hashKey(f.Key))
	}
	if f.Before > 0 {
		db = db.Where("id < ?", f.Before)
	}
	return db
}

// Letters lists dead letters, newest first.
func (s *Store) Letters(ctx context.Context, f LetterFilter, limit int) (letters []models.DeadLetter, err error) {
	err = f.apply(s.with(ctx)).Order("id DESC").Limit(limit).Find(&letters).Error
	for i := range letters {
		letters[i].Key = string(letters[i].RawKey)
	}
	return letters, wrap("list dead letters", err)
}

// IgnoreLetters closes open letters unmended, and returns how many.
func (s *Store) IgnoreLetters(ctx context.Context, f LetterFilter) (n int64, err error) {
	f.Status = models.Open
	err = s.change(ctx, "ignore dead letters", func(tx *gorm.DB) error {
		closed := closeLetters(f.apply(tx), models.Ignored)
		n = closed.RowsAffected
		return closed.Error
	})
	return n, err
}
