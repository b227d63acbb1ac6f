package api

import (
	"context"
	"fmt"
)

// alertPurges is how many failed calls make a purge entry a problem.
const alertPurges = 5

// addPurges adds the backlog of each purge entry that is in the config.
func (s *Server) addPurges(ctx context.Context, status *Status) {
	configured := map[string]bool{}
	for _, m := range s.Catalog {
		for _, p := range m.Purgers {
			configured[p.String()] = true
		}
	}
	backlogs, _ := s.Store.CountPurges(ctx) // Status reports a store that fails
	for _, b := range backlogs {
		if !configured[b.Entry] {
			continue
		}
		status.Purges = append(status.Purges, b)
		if b.Failures >= alertPurges {
			status.Problems = append(status.Problems, fmt.Sprintf("%s: calls keep failing, with %d keys waiting", b.Entry, b.Pending))
		}
	}
}
