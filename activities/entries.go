package activities

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// publishBytes is how much of a load is held before it is written, so that big rows take
	// bounded memory.
	publishBytes = 512 << 10
	tombstoneTTL = 5 * time.Minute
)

// entries is what upsert and rebuild share: claim, load, publish.
type entries struct {
	*Deps
	model *catalog.Model
	load  func(context.Context, mysql.Keys, mysql.Emit) error
}

func (e *entries) refresh(ctx context.Context, targets models.Targets, o options) (t tally, err error) {
	groups, err := e.parse(ctx, e.model, targets.Keys(), &t)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = e.fill(ctx, groups[i], o, &t)
	}
	return t, err
}

// parse sorts keys by template, and deletes those that cannot be read back. A change can name one
// after its column's type has been altered.
func (d *Deps) parse(ctx context.Context, m *catalog.Model, keys []string, t *tally) ([]mysql.Keys, error) {
	groups, strays := mysql.Parse(m, keys)
	for _, key := range strays {
		t.fail(key, "the key does not fit the types that its columns had when unstale started; restart it to read them again")
	}
	_, err := d.Cache.Delete(ctx, strays)
	return groups, err
}

func (e *entries) fill(ctx context.Context, keys mysql.Keys, o options, t *tally) error {
	// Claim before loading, so that a later change voids this value.
	all, err := e.Cache.Claim(ctx, keys.Names, o.onlyCached)
	if err != nil {
		return err
	}
	claims := all[:0]
	keys = keys.Where(func(i int) bool {
		claim := all[i]
		if t.count(claim.Key, claim.Result); claim.Result == cache.Claimed {
			claims = append(claims, claim)
		}
		return claim.Result == cache.Claimed
	})
	if len(claims) == 0 {
		return nil
	}
	// If this fails too, the claims lapse with their values, and the keys are absent.
	slow := time.AfterFunc(cache.OldValueLife/2, func() { _ = e.Cache.ExtendClaims(ctx, claims) })
	defer slow.Stop()

	out, loaded := outbounds.Get().(*outbound), make([]bool, len(claims))
	defer outbounds.Put(out)
	out.reset(e.Cache, t, o)
	t.right = slices.Grow(t.right, len(claims))
	err = e.load(ctx, keys, func(i int, version, data []byte) error {
		loaded[i] = true
		return out.add(ctx, claims[i], version, data)
	})
	if err != nil {
		return err
	}
	if err := out.flush(ctx); err != nil {
		return err
	}
	out.ttl = min(o.ttl, cmp.Or(e.model.TombstoneTTL.Std(), tombstoneTTL))
	for i := 0; i < len(claims) && err == nil; i++ {
		if !loaded[i] {
			err = out.add(ctx, claims[i], nil, []byte(cache.Tombstone))
		}
	}
	return cmp.Or(err, out.flush(ctx))
}

// outbound gathers entries for one round trip.
type outbound struct {
	cache *cache.Cache
	tally *tally
	options
	keys   []string
	ends   []int // of each value in buffer
	buffer []byte
}

var outbounds = sync.Pool{New: func() any { return new(outbound) }}

func (o *outbound) reset(c *cache.Cache, t *tally, settings options) {
	*o = outbound{c, t, settings, o.keys[:0], o.ends[:0], o.buffer[:0]}
}

func (o *outbound) add(ctx context.Context, claim cache.Claim, version, data []byte) error {
	o.buffer = cache.AppendEntry(o.buffer, claim.Fence, version, data)
	if o.keys, o.ends = append(o.keys, claim.Key), append(o.ends, len(o.buffer)); len(o.buffer) < publishBytes {
		return nil
	}
	return o.flush(ctx)
}

func (o *outbound) flush(ctx context.Context) error {
	if err := o.checkRoom(ctx, o.cache, len(o.buffer)+keyOverhead*len(o.keys)); err != nil {
		return err
	}
	values, start := make([][]byte, len(o.ends)), 0
	for i, end := range o.ends {
		values[i], start = o.buffer[start:end], end
	}
	results, err := o.cache.Publish(ctx, o.keys, values, o.ttl)
	for i, result := range results {
		o.tally.count(o.keys[i], result)
	}
	o.reset(o.cache, o.tally, o.options)
	return err
}

// examineBytes bounds what one examine reads from Redis, going by the size of its first values.
const examineBytes = 8 << 20

func (e *entries) examine(ctx context.Context, keys []string, full bool) ([]finding, error) {
	groups, _ := mysql.Parse(e.model, keys)
	findings := make([]finding, 0, len(keys))
	for _, group := range groups {
		for from, n := 0, 16; from < len(group.Names); {
			to := min(from+n, len(group.Names))
			part := mysql.Keys{Template: group.Template, Names: group.Names[from:to], Values: group.Values[from:to]}
			found, size, err := e.compare(ctx, part, full)
			if err != nil {
				return nil, err
			}
			findings, from, n = append(findings, found...), to, max(examineBytes*(to-from)/(size+1), 1)
		}
	}
	return findings, nil
}

func (e *entries) compare(ctx context.Context, keys mysql.Keys, full bool) (findings []finding, size int, err error) {
	values, err := e.Cache.Get(ctx, keys.Names)
	if err != nil {
		return nil, 0, err
	}
	findings, cached := make([]finding, len(values)), make([]cache.Entry, len(values))
	var wanted []int
	keys = keys.Where(func(i int) bool {
		f, ours := &findings[i], false
		if f.Key, f.Verdict = keys.Names[i], models.Absent; values[i] != nil {
			cached[i], ours = cache.ParseEntry(*values[i])
			f.CachedVersion, f.evidence = strings.Clone(cached[i].Version), []string{strings.Clone(cached[i].Fence)}
			if size += len(*values[i]); full {
				f.cached = *values[i]
			}
			switch {
			case !ours:
				f.Verdict = models.Foreign
			case cached[i].Loading || cached[i].Data == "":
				f.Verdict = models.Loading
			case cached[i].Data == cache.Tombstone:
				f.Verdict = models.Fresh // until a row turns up
			default:
				f.Verdict = models.Orphaned
			}
		}
		if f.Verdict != models.Fresh && f.Verdict != models.Orphaned && !full {
			return false
		}
		wanted = append(wanted, i)
		return true
	})
	if len(wanted) == 0 {
		return findings, size, nil
	}
	return findings, size, e.load(ctx, keys, func(n int, version, data []byte) error {
		f, entry := &findings[wanted[n]], cached[wanted[n]]
		if string(version) != "null" {
			f.MySQLVersion = string(version)
		}
		if full {
			f.truth = string(data)
		}
		if f.Verdict == models.Fresh || f.Verdict == models.Orphaned {
			if f.Verdict = models.Stale; sameJSON(entry.Data, data) && f.CachedVersion == f.MySQLVersion {
				f.Verdict = models.Fresh
			}
		}
		return nil
	})
}

// sameJSON ignores what a reader that fills entries may spell otherwise: spaces, escapes and the
// order of fields.
func sameJSON(cached string, loaded []byte) bool {
	if cached == string(loaded) {
		return true
	}
	a, b := jsontext.Value(cached), jsontext.Value(loaded).Clone()
	return a.Format(jsontext.ReorderRawObjects(true)) == nil && b.Format(jsontext.ReorderRawObjects(true)) == nil && bytes.Equal(a, b)
}
