package refresh

import (
	"context"
	"sync"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Finding is a verdict, with what it rests on.
type Finding struct {
	models.Finding
	// Evidence is the same at a second look only if no change has reached the key in between.
	Evidence []string
	// Cached and Truth are the values in Redis and in MySQL.
	Cached, Truth string
	// LoadError says why the value could not be loaded.
	LoadError string
}

// Examine compares keys with MySQL. One whose value cannot be loaded is Unverified. With full,
// it also loads the keys that are not cached, and keeps the values.
func (r *Refresher) Examine(ctx context.Context, model *catalog.Model, keys []string, full bool) (all []Finding, err error) {
	m := r.byName[model.Name]
	var mu sync.Mutex
	keep := func(findings ...Finding) {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < len(findings) && !full; i++ {
			findings[i].Cached, findings[i].Truth = "", "" // a page of values could be gigabytes
		}
		all = append(all, findings...)
	}
	examineChunk := func(ctx context.Context, from, to int) error {
		return mysql.Bisect(r.MySQL, m.Model, keys[from:to], func(part []string) error {
			findings, err := m.examine(ctx, part, full)
			if err == nil {
				keep(findings...)
			}
			return err
		}, func(part []string, cause error) error {
			findings, err := r.unverified(ctx, part)
			for _, f := range findings {
				f.LoadError = cause.Error()
				keep(f)
			}
			return err
		})
	}
	err = m.inChunks(ctx, chunking{keys: len(keys), progress: &progressClock{model: &m.progress}, do: examineChunk})
	return all, err
}

// unverified reads keys whose values mean nothing to unstale.
func (d *Deps) unverified(ctx context.Context, keys []string) ([]Finding, error) {
	values, err := d.Cache.Get(ctx, keys)
	if err != nil {
		return nil, err
	}
	findings := make([]Finding, len(keys))
	var unread []string // absent, or no strings
	for i, key := range keys {
		findings[i].Finding = models.Finding{Key: key, Verdict: models.Unverified}
		if values[i] == nil {
			unread = append(unread, key)
		} else {
			findings[i].Cached = *values[i]
		}
	}
	absent, err := d.Cache.Absent(ctx, unread)
	for i := range findings {
		if len(absent) > 0 && absent[0] == keys[i] {
			findings[i].Verdict = models.Absent
			absent = absent[1:]
		}
	}
	return findings, err
}
