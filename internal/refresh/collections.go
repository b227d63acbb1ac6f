package refresh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// collections is what set and sorted_set share: a key has a member for each row that names it.
type collections struct {
	*Deps
	chunkSizer
	model     *catalog.Model
	redisType cache.CollectionType
	// packedUpTo is the size up to which Redis, by default, stores such a collection as compactly as text.
	packedUpTo int
}

// packedMembers is packedUpTo for members of any kind.
const packedMembers = 128

func (c *collections) extraSize(key string, members int) int {
	size := keyOverhead + len(cache.SideKey(key))
	if members > c.packedUpTo {
		size += members * memberSize
	}
	return size
}

func (c *collections) refresh(ctx context.Context, targets models.Targets, o options) (res results, err error) {
	defer c.time(len(targets))()
	dirty := map[string][]string{}
	for _, target := range targets {
		dirty[target.Key] = target.Members
	}
	// A collection that is evicted under a change of members comes round again, to be rebuilt.
	for round := 0; len(dirty) > 0; round++ {
		if round == 3 {
			return res, errors.New("Redis evicts a collection as fast as it is built") //nolint:staticcheck // a name
		}
		groups, err := c.parse(ctx, c.model, slices.Collect(maps.Keys(dirty)), &res)
		lost := map[string][]string{}
		for i := 0; i < len(groups) && err == nil; i++ {
			err = c.fill(ctx, groups[i], dirty, o, &res, lost)
		}
		if err != nil {
			return res, err
		}
		dirty = lost
	}
	return res, nil
}

func (c *collections) fill(ctx context.Context, parsed mysql.Keys, dirty map[string][]string, o options, res *results, lost map[string][]string) error {
	claims, err := c.Cache.ClaimCollections(ctx, c.redisType, parsed.Names, o.onlyCached)
	if err != nil {
		return err
	}
	members := make([][][]keys.Value, len(claims))
	for i := range claims {
		res.count(claims[i].Key, claims[i].Result)
		for _, member := range dirty[claims[i].Key] {
			values, ok := c.model.MemberTemplate.Parse(member)
			members[i] = append(members[i], values)
			claims[i].Whole = claims[i].Whole || !ok
		}
		claims[i].Whole = claims[i].Whole || len(members[i]) == 0
	}
	for _, whole := range []bool{false, true} {
		var changes []cache.CollectionChange
		var only [][][]keys.Value
		part := parsed.Where(func(i int) bool {
			wanted := claims[i].Result == cache.Claimed && claims[i].Whole == whole
			if wanted {
				changes = append(changes, cache.CollectionChange{CollectionClaim: claims[i]})
				only = append(only, members[i])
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
			changes[i].Members = loaded[i]
			if !whole {
				changes[i].Members, changes[i].Remove = split(loaded[i], dirty[changes[i].Key])
			}
			size += keyOverhead + memberSize*len(changes[i].Members)
		}
		if err := o.checkRoom(ctx, c.Cache, size); err != nil {
			return err
		}
		published, err := c.Cache.PublishCollections(ctx, c.redisType, changes, o.ttl, c.MySQL.Limits().Members)
		if err != nil {
			return err
		}
		o.progress.advance()
		for i, result := range published {
			res.count(changes[i].Key, result)
			if result == cache.Lost {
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

func (c *collections) examine(ctx context.Context, keys []string, full bool) (findings []Finding, err error) {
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
			f := Finding{Finding: models.Finding{Key: key, Verdict: models.Foreign}, Evidence: []string{types[i]}}
			var cached cache.Members
			switch types[i] {
			case "none":
				f.Verdict = models.Absent
			case string(c.redisType):
				if cached, err = c.Cache.Collection(ctx, c.redisType, key); err != nil {
					return nil, err
				}
				f.Verdict, f.Evidence = judge(cached, loaded[i])
			}
			if full {
				f.Cached, f.Truth = c.show(cached), c.show(loaded[i])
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
