package store

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// RequestSweeps records a cause for each sweep.
func (s *Store) RequestSweeps(ctx context.Context, sweeps ...models.Sweep) error {
	return s.change(ctx, "record a sweep", func(tx *gorm.DB) error { return requestSweeps(tx, sweeps) })
}

func requestSweeps(tx *gorm.DB, sweeps []models.Sweep) error {
	for _, sweep := range sweeps {
		sweep.Owed, sweep.Done, sweep.Token = 1, 0, strings.ToLower(rand.Text()[:6])
		again := clause.Assignments(map[string]any{"owed": gorm.Expr("owed + 1"), "reason": sweep.Reason, "token": sweep.Token})
		if err := tx.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: again}).Create(&sweep).Error; err != nil {
			return err
		}
	}
	return nil
}

// FinishSweep records that a sweep has answered every cause up to sweep.Owed. It has found
// again every key that was still in doubt, so the earlier list goes.
func (s *Store) FinishSweep(ctx context.Context, sweep models.Sweep) error {
	return s.change(ctx, "record a finished sweep", func(tx *gorm.DB) error {
		if sweep.Retired == nil {
			earlier := tx.Where("model = ? AND late = ? AND job <> ?", sweep.Model, sweep.Late, sweep.JobID(s.Deployment))
			if err := earlier.Delete(&models.DoubtPage{}).Error; err != nil {
				return err
			}
		}
		return tx.Model(&models.Sweep{}).Where("name = ? AND done < ?", sweep.Name, sweep.Owed).Update("done", sweep.Owed).Error
	})
}

// RecordModels records the models that run from now on, and owes a sweep to each that has changed and
// to the keys that unstale filled and no model names any more. A model that is new to the store is
// swept only if it is among stale, or has a template that an earlier model had.
func (s *Store) RecordModels(ctx context.Context, configured, stale catalog.Catalog) error {
	return s.change(ctx, "record the models", func(tx *gorm.DB) error {
		var old []models.Shape
		if err := tx.Find(&old).Error; err != nil {
			return err
		}
		var sweeps []models.Sweep
		var shapes []models.Shape
		for _, m := range configured {
			shapes = append(shapes, models.Shape{Model: m.Name, Fingerprint: m.Fingerprint(), Keyspace: m.Keyspace()})
			switch before := slices.IndexFunc(old, func(o models.Shape) bool { return o.Model == m.Name }); {
			case before >= 0 && old[before].Fingerprint != m.Fingerprint():
				sweeps = append(sweeps, models.SweepOf(m.Name, "the model has changed"))
			case before >= 0 && slices.ContainsFunc(old[before].Keyspace.Except, func(except string) bool { return !stillExcepts(m, except) }):
				sweeps = append(sweeps, models.SweepOf(m.Name, "keys that it left out are the model's now"))
			case before < 0 && (slices.Contains(stale, m) || slices.ContainsFunc(old, func(o models.Shape) bool { return shares(o.Keyspace.Templates, m.Key) })):
				sweeps = append(sweeps, models.SweepOf(m.Name, "its keys were kept before, by a model or a state that is gone"))
			}
		}
		for _, o := range old {
			if m := configured.Named(o.Model); m == nil || m.Fingerprint() != o.Fingerprint {
				retired := models.RetiredKeyspace{Model: o.Model, Fingerprint: o.Fingerprint, Keyspace: o.Keyspace, RetiredAt: now()}
				if err := tx.Clauses(clause.OnConflict{UpdateAll: true}).Create(&retired).Error; err != nil {
					return err
				}
			}
			o.Keyspace.Templates = slices.DeleteFunc(o.Keyspace.Templates, func(t string) bool {
				return slices.ContainsFunc(configured, func(m *catalog.Model) bool { return slices.Contains(m.Key, t) })
			})
			if o.Keyspace.Filled && len(o.Keyspace.Templates) > 0 {
				sweeps = append(sweeps, models.Sweep{Name: o.Model + "+" + o.Fingerprint, Model: o.Model, Retired: &o.Keyspace, Reason: "no model names these keys any more"})
			}
		}
		if err := tx.Where("1 = 1").Delete(&models.Shape{}).Error; err != nil {
			return err
		}
		if err := tx.Where("model NOT IN ?", configured.Names()).Delete(&models.DoubtPage{}).Error; err != nil {
			return err
		}
		if err := tx.CreateInBatches(shapes, 100).Error; err != nil {
			return err
		}
		return requestSweeps(tx, sweeps)
	})
}

// stillExcepts reports whether a model leaves out all the keys of an exception that it had.
func stillExcepts(m *catalog.Model, source string) bool {
	t, err := catalog.NewException(source)
	if err != nil {
		return false
	}
	keyOrPattern, _ := t.Append(nil, nil)
	return m.Excepts(string(keyOrPattern))
}

func shares(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}
