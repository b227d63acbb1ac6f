package refresh

import (
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// patternMatcher returns the prefix that all the patterns share, and a test for any of them whose
// cost does not grow with their number.
func patternMatcher(patterns []string) (prefix string, matches func(string) bool) {
	type ends struct{ head, tail int }
	set, shapes := map[string]bool{}, map[ends]bool{}
	var heads []string
	for _, pattern := range patterns {
		set[pattern] = true
		for at := range len(pattern) { // a value may contain the wildcard's own characters
			if strings.HasPrefix(pattern[at:], keys.Wildcard) {
				shapes[ends{at, len(pattern) - at - len(keys.Wildcard)}] = true
				heads = append(heads, pattern[:at])
			}
		}
	}
	return commonPrefix(heads), func(key string) bool {
		for s := range shapes {
			if s.head+s.tail <= len(key) && set[key[:s.head]+keys.Wildcard+key[len(key)-s.tail:]] {
				return true
			}
		}
		return false
	}
}

// PrefixOf returns the text that all of a model's keys start with.
func PrefixOf(m *catalog.Model) string {
	var prefixes []string
	for _, t := range m.Keys {
		prefixes = append(prefixes, t.Prefix())
	}
	return commonPrefix(prefixes)
}

func commonPrefix(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	prefix, last := slices.Min(texts), slices.Max(texts)
	for !strings.HasPrefix(last, prefix) {
		prefix = prefix[:len(prefix)-1]
	}
	return prefix
}
