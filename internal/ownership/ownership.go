// Package ownership decides whether a key in Redis is a model's. Fitting the model's template is
// not enough: the application's counter "user:next_id" fits "user:{name}", and so do the keys of
// another deployment with the same config.
package ownership

import (
	"context"
	"slices"
	"time"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Classifier sorts keys by whose they are.
type Classifier struct {
	MySQL *mysql.Primary
	Cache *cache.Cache
	Peers *Peers
	// Kept returns the keys that an operator has called the application's.
	Kept func(model string) models.KeySet

	indexes nameIndexes
}

// Question asks about keys of one model.
type Question struct {
	Model *catalog.Model
	Keys  []string
	// Changed says that a change to a row named the keys.
	Changed bool
	// Scanning says that the keys are some of many, so that one reading of a table without an index
	// costs less than a search for each.
	Scanning bool
	// RowsSince is how recent a reading of the whole table must be, where the answer needs one.
	RowsSince time.Time
}

// Answer holds each key of a Question once.
type Answer struct {
	// Owned keys may be read, counted, written and deleted.
	Owned []string
	// InDoubt keys may be the model's, and stale, or may be other data. Nothing may touch them.
	InDoubt []string
	// Foreign keys are known not to be the model's.
	Foreign []string
}

// Classify is the one place that decides whose a key is. A key in the model's keyspace is its own if
//   - a change or a row names it, or
//   - no other deployment shares it, and unstale wrote it, no value in it is free text, or the config
//     says owns: all.
//
// A model that has left the config has no rows, and owns only what unstale wrote.
func (c *Classifier) Classify(ctx context.Context, q Question) (Answer, error) {
	m := q.Model
	a := Answer{}
	fitting := make([]string, 0, len(q.Keys))
	for _, key := range q.Keys {
		if m.Fits(key) {
			fitting = append(fitting, key)
		} else {
			a.Foreign = append(a.Foreign, key)
		}
	}
	if q.Changed || len(fitting) == 0 {
		a.Owned = fitting
		return a, nil
	}
	sharers, err := c.Peers.Sharing(ctx, m)
	if err != nil {
		return Answer{}, err
	}
	shared := func(key string) bool { return sharers.Fitting(key) != nil }
	kept := c.Kept(m.Name)
	var open []string
	for _, key := range fitting {
		if !isRetired(m) && (m.Constant(key) != nil || !shared(key) && !kept.Has(key) && Evident(m, key)) {
			a.Owned = append(a.Owned, key)
		} else {
			open = append(open, key)
		}
	}

	contents, err := c.Cache.Inspect(ctx, open)
	if err != nil {
		return Answer{}, err
	}
	var unwritten []string
	content := map[string]cache.Content{}
	for i, key := range open {
		if contents[i] == cache.Written && !shared(key) {
			a.Owned = append(a.Owned, key)
		} else {
			unwritten = append(unwritten, key)
			content[key] = contents[i]
		}
	}

	named, err := c.namedByRows(ctx, q, unwritten)
	if err != nil {
		return Answer{}, err
	}
	for _, key := range unwritten {
		switch {
		case named[key]:
			a.Owned = append(a.Owned, key)
		case isRetired(m), kept.Has(key), !canHold(m, content[key]):
			a.Foreign = append(a.Foreign, key)
		default:
			a.InDoubt = append(a.InDoubt, key)
		}
	}
	return a, nil
}

// Evident reports whether a key that fits a model is its own by its name alone, unless another
// deployment shares it.
func Evident(m *catalog.Model, key string) bool {
	return m.OwnsAll() || slices.ContainsFunc(m.Keys, func(t *keys.Template) bool {
		return slices.ContainsFunc(t.Readings(key, 1), t.Distinctive)
	})
}

// isRetired reports whether a model was rebuilt from a recorded keyspace, and so has no table.
func isRetired(m *catalog.Model) bool { return len(m.Triggers) == 0 }

// canHold reports whether a value of the model could look like this.
func canHold(m *catalog.Model, content cache.Content) bool {
	return m.OnlyDeletes() || content == cache.Nothing || content == cache.Written || content == cache.Content(m.BareContent())
}
