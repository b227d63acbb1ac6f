package catalog

import (
	"maps"
	"slices"
)

// Strategy names what a model keeps at its keys. Code asks a Spec for its strategy's traits, and
// never tests the name.
type Strategy string

// The strategies.
const (
	Invalidate Strategy = "invalidate"
	Upsert     Strategy = "upsert"
	Rebuild    Strategy = "rebuild"
	Set        Strategy = "set"
	SortedSet  Strategy = "sorted_set"
	Generation Strategy = "generation"
)

// traits are all that the code outside a strategy's own file knows of it. The methods of Spec say
// what each means.
type traits struct {
	onlyDeletes, fills, oneRow bool
	bareContent                string
	// required and optional are the config fields that it takes besides commonFields.
	required, optional []string
}

var commonFields = []string{"table", "key", "strategy", "owns", "except", "changed", "watch", "min_interval", "tenant_column", "rate_limit", "reconcile", "purge"}

// Each of these has a file in internal/refresh.
var strategies = map[Strategy]traits{
	Invalidate: {onlyDeletes: true, optional: []string{"second_delete", "compare"}},
	Generation: {bareContent: "number", optional: []string{"second_delete", "ttl"}},
	Upsert:     {fills: true, oneRow: true, optional: []string{"columns", "where", "version_column", "fill", "ttl", "tombstone_ttl"}},
	Rebuild:    {fills: true, required: []string{"query"}, optional: []string{"rows", "version_column", "fill", "ttl", "tombstone_ttl"}},
	Set:        {fills: true, bareContent: "set", required: []string{"member"}, optional: []string{"where", "fill", "ttl"}},
	SortedSet:  {fills: true, bareContent: "zset", required: []string{"member", "score"}, optional: []string{"where", "fill", "ttl"}},
}

// Strategies lists every strategy, in the order of their names.
func Strategies() []Strategy { return slices.Sorted(maps.Keys(strategies)) }

func (s Strategy) takes(field string) bool {
	t := strategies[s]
	return slices.Contains(commonFields, field) || slices.Contains(t.required, field) || slices.Contains(t.optional, field)
}

// OnlyDeletes reports whether a change only deletes the key, which the application fills. Such a
// refresh takes no claim, so the key may be unlinked early, and needs a second delete for late fills.
func (s *Spec) OnlyDeletes() bool { return strategies[s.Strategy].onlyDeletes }

// Fills reports whether unstale loads the model's values from MySQL and writes them.
func (s *Spec) Fills() bool { return strategies[s.Strategy].fills }

// FillsOnlyCached reports whether the config says that a change leaves absent keys absent.
func (s *Spec) FillsOnlyCached() bool { return s.Fill == "cached" }

// FillsAbsent reports whether a change also loads and writes keys that are not cached.
func (s *Spec) FillsAbsent() bool { return s.Fills() && !s.FillsOnlyCached() }

// HoldsOneRow reports whether a value is one row of the table, so that a key must identify its row.
func (s *Spec) HoldsOneRow() bool { return strategies[s.Strategy].oneRow }

// IsCollection reports whether a value has a member for each row. Redis stores no empty collection.
func (s *Spec) IsCollection() bool { return s.Strategy.takes("member") }

// SetsTTL reports whether unstale writes the model's keys, and so decides when they expire.
func (s *Spec) SetsTTL() bool { return s.Strategy.takes("ttl") }

// ClaimsInSideKey reports whether a load's claim is kept in a side key, because the value is no
// entry and has no room for it.
func (s *Spec) ClaimsInSideKey() bool { return s.OnlyDeletes() || s.BareContent() != "" }

// BareContent is what a value that unstale wrote looks like once its side key is evicted: a Redis
// type, or "number". It is empty for an entry, which is always known by its first bytes.
func (s *Spec) BareContent() string { return strategies[s.Strategy].bareContent }
