package store

import (
	"context"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// ModelRecord is a model as it last ran, so that a change to it is noticed across restarts.
type ModelRecord struct {
	Model       string `gorm:"primaryKey"`
	Fingerprint string
	Keyspace    models.Keyspace `gorm:"serializer:json"`
}

// TableName implements gorm's Tabler.
func (ModelRecord) TableName() string { return "unstale_shapes" }

// retiredKeyspace is the keys of a model that has since changed or left the config. Workflows that
// were started for it may still delete them.
type retiredKeyspace struct {
	Model       string          `gorm:"primaryKey"`
	Fingerprint string          `gorm:"primaryKey"`
	Keyspace    models.Keyspace `gorm:"serializer:json"`
	RetiredAt   time.Time
}

// RecordModels records the models that run from now on. It requests a sweep of each that has changed,
// and of the keys that unstale filled and no model names any more. A model that is new to the store
// is swept only if it is among stale, or has a template that an earlier model had.
func (s *Store) RecordModels(ctx context.Context, configured, stale catalog.Catalog) error {
	return s.change(ctx, "record the models", func(tx *gorm.DB) error {
		var old, records []ModelRecord
		if err := tx.Find(&old).Error; err != nil {
			return err
		}
		var sweeps []Sweep
		for _, m := range configured {
			records = append(records, ModelRecord{Model: m.Name, Fingerprint: m.Fingerprint(), Keyspace: m.Keyspace()})
			if reason := reasonToSweep(m, old, stale); reason != "" {
				sweeps = append(sweeps, SweepOf(m.Name, reason))
			}
		}
		for _, o := range old {
			if m := configured.Named(o.Model); m == nil || m.Fingerprint() != o.Fingerprint {
				retired := retiredKeyspace{Model: o.Model, Fingerprint: o.Fingerprint, Keyspace: o.Keyspace, RetiredAt: now()}
				if err := tx.Clauses(clause.OnConflict{UpdateAll: true}).Create(&retired).Error; err != nil {
					return err
				}
			}
			o.Keyspace.Templates = slices.DeleteFunc(o.Keyspace.Templates, func(t string) bool {
				return slices.ContainsFunc(configured, func(m *catalog.Model) bool { return slices.Contains(m.Key, t) })
			})
			if o.Keyspace.Filled && len(o.Keyspace.Templates) > 0 {
				sweeps = append(sweeps, Sweep{Name: o.Model + "+" + o.Fingerprint, Model: o.Model, Retired: &o.Keyspace, Reason: "no model names these keys any more"})
			}
		}
		if err := tx.Where("1 = 1").Delete(&ModelRecord{}).Error; err != nil {
			return err
		}
		if err := tx.Where("model NOT IN ?", configured.Names()).Delete(&DoubtPage{}).Error; err != nil {
			return err
		}
		if err := createAll(tx, records, 100); err != nil {
			return err
		}
		return requestSweeps(tx, sweeps)
	})
}

// reasonToSweep says why a model's keys may be wrong, given the models that ran last. It is empty if they are right.
func reasonToSweep(m *catalog.Model, old []ModelRecord, stale catalog.Catalog) string {
	i := slices.IndexFunc(old, func(o ModelRecord) bool { return o.Model == m.Name })
	switch {
	case i < 0:
		if slices.Contains(stale, m) || slices.ContainsFunc(old, func(o ModelRecord) bool { return shares(o.Keyspace.Templates, m.Key) }) {
			return "its keys were kept before, by a model or a state that is gone"
		}
	case old[i].Fingerprint != m.Fingerprint():
		return "the model has changed"
	case slices.ContainsFunc(old[i].Keyspace.Except, func(except string) bool { return !stillExcepts(m, except) }):
		return "keys that it left out are the model's now"
	}
	return ""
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
