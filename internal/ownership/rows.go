package ownership

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// maxSearches bounds the readings of one key that MySQL is asked about.
const maxSearches = 64

// namedByRows returns those of keys that a row names. Where MySQL cannot search for that row, as
// behind the filter replace or in a scan with no index, it reads the names of all rows.
func (c *Classifier) namedByRows(ctx context.Context, q Question, candidates []string) (map[string]bool, error) {
	m := q.Model
	named := map[string]bool{}
	if isRetired(m) || len(candidates) == 0 {
		return named, nil
	}
	for _, t := range m.Keys {
		searchable := t.Searchable()
		if searchable && q.Scanning {
			var err error
			if searchable, err = c.MySQL.Findable(ctx, m, t); err != nil {
				return nil, err
			}
		}
		readings := map[string][]keys.Reading{}
		var searches []keys.Reading
		var unsearchable []string
		for _, key := range candidates {
			switch all := t.Readings(key, maxSearches+1); {
			case len(all) == 0 || named[key]:
			case searchable && len(all) <= maxSearches:
				readings[key] = all
				searches = append(searches, all...)
			default:
				unsearchable = append(unsearchable, key)
			}
		}
		names, err := c.MySQL.Named(ctx, m, t, searches)
		if err != nil {
			return nil, err
		}
		for key, all := range readings {
			named[key] = slices.ContainsFunc(all, func(r keys.Reading) bool { return names[r.Name] })
		}
		if len(unsearchable) == 0 {
			continue
		}
		index, err := c.index(ctx, m, t, q.RowsSince)
		if err != nil {
			return nil, err
		}
		for _, key := range unsearchable {
			named[key] = slices.ContainsFunc(t.Readings(key, keys.MaxKeySize), func(r keys.Reading) bool { return index.has(r.Name) })
		}
	}
	return named, nil
}

// A nameIndex holds a sorted hash of the name of each row under one template: eight bytes a row.
type nameIndex struct {
	seed   maphash.Seed
	hashes []uint64
	began  time.Time // the reading of the rows
}

func (x *nameIndex) has(name string) bool {
	_, found := slices.BinarySearch(x.hashes, maphash.String(x.seed, name))
	return found
}

// nameIndexes keeps each index for a while, so that a job reads a table once and not for each page.
type nameIndexes struct {
	mu         sync.Mutex
	byTemplate map[*keys.Template]*indexSlot
}

type indexSlot struct {
	turn   *semaphore.Weighted // a mutex that a caller can give up on
	index  *nameIndex
	expiry *time.Timer
}

// indexLife is how long an index is kept after its last use.
const indexLife = time.Minute

func (xs *nameIndexes) slot(t *keys.Template) *indexSlot {
	xs.mu.Lock()
	defer xs.mu.Unlock()
	if slot := xs.byTemplate[t]; slot != nil {
		slot.expiry.Reset(indexLife)
		return slot
	}
	if xs.byTemplate == nil {
		xs.byTemplate = map[*keys.Template]*indexSlot{}
	}
	xs.byTemplate[t] = &indexSlot{turn: semaphore.NewWeighted(1), expiry: time.AfterFunc(indexLife, func() {
		xs.mu.Lock()
		defer xs.mu.Unlock()
		delete(xs.byTemplate, t)
	})}
	return xs.byTemplate[t]
}

// index returns the names of a template's rows, as read after a time.
func (c *Classifier) index(ctx context.Context, m *catalog.Model, t *keys.Template, since time.Time) (*nameIndex, error) {
	slot := c.indexes.slot(t)
	if err := slot.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer slot.turn.Release(1)
	if slot.index != nil && slot.index.began.After(since) {
		return slot.index, nil
	}
	index := &nameIndex{seed: maphash.MakeSeed(), began: time.Now()}
	err := c.MySQL.EachNamed(ctx, m, t, func(name string) {
		slot.expiry.Reset(indexLife)
		index.hashes = append(index.hashes, maphash.String(index.seed, name))
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(index.hashes)
	index.hashes = slices.Clone(slices.Compact(index.hashes))
	slot.index = index
	return index, nil
}
