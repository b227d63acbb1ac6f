package refresh

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// publishBytes is how much of a load is buffered before it is written, so that big rows take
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

func (e *entries) refresh(ctx context.Context, targets models.Targets, o options) (res results, err error) {
	groups, err := e.parse(ctx, e.model, targets.Keys(), &res)
	for i := 0; i < len(groups) && err == nil; i++ {
		err = e.fill(ctx, groups[i], o, &res)
	}
	return res, err
}

// parse sorts keys by template, and deletes those that cannot be read back. A change can name one
// after its column's type has been altered.
func (d *Deps) parse(ctx context.Context, m *catalog.Model, keys []string, res *results) ([]mysql.Keys, error) {
	groups, strays := mysql.Parse(m, keys)
	for _, key := range strays {
		res.fail(key, "the key does not fit the types that its columns had when unstale started; restart it to read them again")
	}
	_, err := d.Cache.Delete(ctx, strays)
	return groups, err
}

func (e *entries) fill(ctx context.Context, keys mysql.Keys, o options, res *results) error {
	// Claim before loading, so that a later change voids this value.
	all, err := e.Cache.Claim(ctx, keys.Names, o.onlyCached)
	if err != nil {
		return err
	}
	claims := all[:0]
	keys = keys.Where(func(i int) bool {
		claim := all[i]
		res.count(claim.Key, claim.Result)
		if claim.Result == cache.Claimed {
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

	loaded := make([]bool, len(claims))
	out := outbounds.Get().(*outbound)
	defer outbounds.Put(out)
	out.reset(e.Cache, res, o)
	res.right = slices.Grow(res.right, len(claims))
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
	cache   *cache.Cache
	results *results
	options
	keys   []string
	ends   []int // of each value in buffer
	buffer []byte
}

var outbounds = sync.Pool{New: func() any { return new(outbound) }}

func (o *outbound) reset(c *cache.Cache, res *results, settings options) {
	*o = outbound{c, res, settings, o.keys[:0], o.ends[:0], o.buffer[:0]}
}

func (o *outbound) add(ctx context.Context, claim cache.Claim, version, data []byte) error {
	o.buffer = cache.AppendEntry(o.buffer, claim.Fence, version, data)
	o.keys = append(o.keys, claim.Key)
	o.ends = append(o.ends, len(o.buffer))
	if len(o.buffer) < publishBytes {
		return nil
	}
	return o.flush(ctx)
}

func (o *outbound) flush(ctx context.Context) error {
	if err := o.checkRoom(ctx, o.cache, len(o.buffer)+keyOverhead*len(o.keys)); err != nil {
		return err
	}
	values := make([][]byte, len(o.ends))
	start := 0
	for i, end := range o.ends {
		values[i] = o.buffer[start:end]
		start = end
	}
	published, err := o.cache.Publish(ctx, o.keys, values, o.ttl)
	if len(published) > 0 {
		o.progress.advance()
	}
	for i, result := range published {
		o.results.count(o.keys[i], result)
	}
	o.reset(o.cache, o.results, o.options)
	return err
}

// examineBytes bounds what one examine reads from Redis, going by the size of its first values.
const examineBytes = 8 << 20

func (e *entries) examine(ctx context.Context, keys []string, full bool) ([]Finding, error) {
	groups, _ := mysql.Parse(e.model, keys)
	findings := make([]Finding, 0, len(keys))
	for _, group := range groups {
		for from, n := 0, 16; from < len(group.Names); {
			to := min(from+n, len(group.Names))
			part := mysql.Keys{Template: group.Template, Names: group.Names[from:to], Values: group.Values[from:to]}
			found, size, err := e.compare(ctx, part, full)
			if err != nil {
				return nil, err
			}
			findings = append(findings, found...)
			n = max(examineBytes*(to-from)/(size+1), 1)
			from = to
		}
	}
	return findings, nil
}

func (e *entries) compare(ctx context.Context, keys mysql.Keys, full bool) (findings []Finding, size int, err error) {
	values, err := e.Cache.Get(ctx, keys.Names)
	if err != nil {
		return nil, 0, err
	}
	findings, cached := make([]Finding, len(values)), make([]cache.Entry, len(values))
	var wanted []int
	keys = keys.Where(func(i int) bool {
		f := &findings[i]
		f.Finding = models.Finding{Key: keys.Names[i], Verdict: models.Absent}
		if values[i] != nil {
			var ours bool
			cached[i], ours = cache.ParseEntry(*values[i])
			f.CachedVersion = strings.Clone(cached[i].Version)
			f.Evidence = []string{strings.Clone(cached[i].Fence)}
			size += len(*values[i])
			if full {
				f.Cached = *values[i]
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
			f.Truth = string(data)
		}
		if f.Verdict == models.Fresh || f.Verdict == models.Orphaned {
			f.Verdict = models.Stale
			if sameJSON(entry.Data, data) && f.CachedVersion == f.MySQLVersion {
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
