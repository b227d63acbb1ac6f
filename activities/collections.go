package activities

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/unstale/unstale/internal/cache"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
	"github.com/unstale/unstale/models/keys"
)

// collections keeps a set or a sorted set of the rows that share a key.
type collections struct {
	*Deps
	pacer
	model     *catalog.Model
	redisType cache.CollectionType
}

func newSet(d *Deps, m *catalog.Model) strategy {
	return &collections{Deps: d, model: m, redisType: cache.Set}
}

func newSortedSet(d *Deps, m *catalog.Model) strategy {
	return &collections{Deps: d, model: m, redisType: cache.SortedSet}
}

func (c *collections) refresh(ctx context.Context, targets models.Targets, o options) (t tally, err error) {
	defer c.time(len(targets))()
	dirty := map[string][]string{}
	for _, target := range targets {
		dirty[target.Key] = target.Members
	}
	// A collection that is evicted under a change of members comes round again, to be rebuilt.
	for round := 0; len(dirty) > 0; round++ {
		if round == 3 {
			return t, errors.New("Redis evicts a collection as fast as it is built") //nolint:staticcheck // a name
		}
		groups, err := c.parse(ctx, c.model, slices.Collect(maps.Keys(dirty)), &t)
		lost := map[string][]string{}
		for i := 0; i < len(groups) && err == nil; i++ {
			err = c.fill(ctx, groups[i], dirty, o, &t, lost)
		}
		if err != nil {
			return t, err
		}
		dirty = lost
	}
	return t, nil
}

func (c *collections) fill(ctx context.Context, parsed mysql.Keys, dirty map[string][]string, o options, t *tally, lost map[string][]string) error {
	claims, err := c.Cache.ClaimCollections(ctx, c.redisType, parsed.Names, o.onlyCached)
	if err != nil {
		return err
	}
	members := make([][][]keys.Value, len(claims))
	for i := range claims {
		t.count(claims[i].Key, claims[i].Result)
		for _, member := range dirty[claims[i].Key] {
			values, ok := c.model.MemberTemplate.Parse(member)
			members[i], claims[i].Whole = append(members[i], values), claims[i].Whole || !ok
		}
		claims[i].Whole = claims[i].Whole || len(members[i]) == 0
	}
	for _, whole := range []bool{false, true} {
		var changes []cache.CollectionChange
		var only [][][]keys.Value
		part := parsed.Where(func(i int) bool {
			wanted := claims[i].Result == cache.Claimed && claims[i].Whole == whole
			if wanted {
				changes, only = append(changes, cache.CollectionChange{CollectionClaim: claims[i]}), append(only, members[i])
			}
			return wanted
		})
		if len(changes) == 0 {
			continue
		}
		if whole {
			only = nil
		}
		loaded, err := c.MySQL.LoadMembers(ctx, c.model, part, only)
		if err != nil {
			return err
		}
		size := 0
		for i := range changes {
			if changes[i].Members = loaded[i]; !whole {
				changes[i].Members, changes[i].Remove = split(loaded[i], dirty[changes[i].Key])
			}
			size += keyOverhead + memberSize*len(changes[i].Members)
		}
		if err := o.checkRoom(ctx, c.Cache, size); err != nil {
			return err
		}
		results, err := c.Cache.PublishCollections(ctx, c.redisType, changes, o.ttl, c.MySQL.Limits().Members)
		if err != nil {
			return err
		}
		for i, result := range results {
			if t.count(changes[i].Key, result); result == cache.Lost {
				lost[changes[i].Key] = nil
			}
		}
	}
	return nil
}

// split sorts dirty members into those that were loaded and those that are gone. Any other that
// the load brought is left alone: its other rows may not have been read.
func split(loaded map[string]float64, dirty []string) (present cache.Members, gone []string) {
	present = cache.Members{}
	for _, member := range dirty {
		if score, found := loaded[member]; found {
			present[member] = score
		} else {
			gone = append(gone, member)
		}
	}
	return present, gone
}

func (c *collections) examine(ctx context.Context, keys []string, full bool) (findings []finding, err error) {
	defer c.time(len(keys))()
	groups, _ := mysql.Parse(c.model, keys)
	for _, group := range groups {
		types, err := c.Cache.Types(ctx, group.Names)
		if err != nil {
			return nil, err
		}
		loaded, err := c.MySQL.LoadMembers(ctx, c.model, group, nil)
		if err != nil {
			return nil, err
		}
		for i, key := range group.Names {
			f := finding{Finding: models.Finding{Key: key, Verdict: models.Foreign}, evidence: []string{types[i]}}
			var cached cache.Members
			switch types[i] {
			case "none":
				f.Verdict = models.Absent
			case string(c.redisType):
				if cached, err = c.Cache.Collection(ctx, c.redisType, key); err != nil {
					return nil, err
				}
				f.Verdict, f.evidence = judge(cached, loaded[i])
			}
			if full {
				f.cached, f.truth = c.show(cached), c.show(loaded[i])
			}
			findings = append(findings, f)
		}
	}
	return findings, nil
}

// judge gives each member that differs as evidence, so that a busy collection's one lasting fault
// is told from its changes in flight.
func judge(cached, truth map[string]float64) (models.Verdict, []string) {
	var evidence []string
	for _, pair := range [][2]map[string]float64{{cached, truth}, {truth, cached}} {
		for member, score := range pair[0] {
			if other, found := pair[1][member]; !found || other != score {
				evidence = append(evidence, fmt.Sprint(member, " ", cached[member], truth[member], found))
			}
		}
	}
	switch {
	case len(evidence) == 0:
		return models.Fresh, nil
	case len(truth) == 0:
		return models.Orphaned, evidence
	default:
		return models.Stale, evidence
	}
}

// shownMembers bounds what an explanation lists.
const shownMembers = 1000

func (c *collections) show(members map[string]float64) string {
	if len(members) == 0 {
		return ""
	}
	names := slices.Sorted(maps.Keys(members))[:min(len(members), shownMembers)]
	text, _ := json.Marshal(names)
	if c.redisType == cache.SortedSet {
		scores := map[string]float64{}
		for _, name := range names {
			scores[name] = members[name]
		}
		text, _ = json.Marshal(scores)
	}
	return string(text)
}
