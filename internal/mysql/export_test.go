package mysql

import "context"

// WalkByRow starts a walk that goes by the primary key where no index has the key's columns.
func WalkByRow() *Walk { return &Walk{byRow: true} }

// KillQuery acts as for a canceled load whose connection had that id.
func (s *Primary) KillQuery(ctx context.Context, id string) error {
	return s.pools.Load().killQuery(ctx, session{id: id, tag: "/* unstale GONE */ "})
}

// Unites reports whether a model's query is known to load many keys in one statement.
func (s *Primary) Unites(model string) bool {
	q := s.plans[model].query
	return q.mayUnite && q.unites.Load() != nil && *q.unites.Load()
}

// OpenReads is how many connections for loads are open.
func (s *Primary) OpenReads() int { return s.pools.Load().reads.Stats().OpenConnections }
