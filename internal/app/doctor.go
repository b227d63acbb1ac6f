package app

import (
	"context"
)

// Examine adds the checks that only doctor runs. serve finds the same faults of the state by using it.
func (s *Servers) Examine(ctx context.Context) {
	if s.Config.State.URL.Scheme != "" {
		if _, err := s.openStore(ctx); err != nil {
			s.Problems.Add("state.url", "%v", err)
		}
	}
}
