package ownership

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// Proposal is an entry for a model's except, and how many keys it covers.
type Proposal struct {
	Entry string
	Keys  int
}

// longName is the length past which a lone key may hold a token, and so gets a pattern too.
const longName = 24

// ProposeExceptions returns entries that cover the keys in others and none in owned, those that cover
// most first. Keys with more parts than the model's get a pattern, as "user:reset:{*}" under "user:{name}".
func ProposeExceptions(m *catalog.Model, others, owned []string) []Proposal {
	covers := map[string]int{}
	for _, key := range others {
		for _, pattern := range patternsOf(m, key) {
			covers[pattern]++
		}
	}
	for _, key := range owned {
		for _, pattern := range patternsOf(m, key) {
			delete(covers, pattern)
		}
	}
	counts := map[string]int{}
	for _, key := range others {
		patterns := patternsOf(m, key)
		slices.SortFunc(patterns, func(a, b string) int { return cmp.Or(covers[b]-covers[a], len(a)-len(b)) })
		switch {
		case len(patterns) > 0 && covers[patterns[0]] > 1, len(patterns) > 0 && covers[patterns[0]] == 1 && len(key) > longName:
			counts[patterns[0]]++
		default:
			counts[catalog.ExceptionOf(key)]++
		}
	}
	var proposals []Proposal
	for _, entry := range slices.Sorted(maps.Keys(counts)) {
		proposals = append(proposals, Proposal{entry, counts[entry]})
	}
	slices.SortStableFunc(proposals, func(a, b Proposal) int { return cmp.Compare(b.Keys, a.Keys) })
	return proposals
}

// patternsOf lists the patterns that keep a key's first or last parts, and have more parts than its template.
func patternsOf(m *catalog.Model, key string) (patterns []string) {
	t, _, fits := m.Template(key)
	if !fits {
		return nil
	}
	const separator = ":"
	for i := len(t.Prefix()); i < len(key); i++ {
		if key[i:i+1] == separator && !strings.Contains(key, "*") {
			patterns = append(patterns,
				catalog.ExceptionOf(key[:i+1])+keys.Wildcard,
				catalog.ExceptionOf(t.Prefix())+keys.Wildcard+catalog.ExceptionOf(key[i:]))
		}
	}
	return slices.DeleteFunc(patterns, func(p string) bool { return strings.Count(p, separator) <= strings.Count(t.Source, separator) })
}
