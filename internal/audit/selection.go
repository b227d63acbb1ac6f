package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// A selection tests keys against a DoubtSelector, and notes which of its keys and patterns matched.
type selection struct {
	models.DoubtSelector
	named, matched models.KeySet
}

func newSelection(selector models.DoubtSelector) (*selection, error) {
	for _, pattern := range selector.Patterns {
		if strings.Count(pattern, keys.Wildcard) != 1 {
			return nil, models.Invalid(fmt.Sprintf("the pattern %.100q must have one %s, for any text", pattern, keys.Wildcard))
		}
	}
	return &selection{selector, models.KeySetOf(selector.Keys), models.KeySet{}}, nil
}

func (s *selection) selects(key string) bool {
	selected := s.All
	if s.named.Has(key) {
		s.matched.Add(key, "")
		selected = true
	}
	for _, pattern := range s.Patterns {
		head, tail, _ := strings.Cut(pattern, keys.Wildcard)
		if strings.HasPrefix(key, head) && strings.HasSuffix(key[len(head):], tail) {
			s.matched.Add(pattern, "")
			selected = true
		}
	}
	return selected
}

// unmatched returns the start of the first few keys and patterns that have selected nothing.
func (s *selection) unmatched() (texts []string) {
	const few, length = 10, 100
	all := slices.DeleteFunc(slices.Concat(s.Keys, s.Patterns), s.matched.Has)
	for _, text := range all[:min(len(all), few)] {
		texts = append(texts, fmt.Sprintf("%.*s", length, text))
	}
	return texts
}
