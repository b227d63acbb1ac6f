package mysql

import "context"

// A Gate lets queries at the pool, and learns how long each keeps its connection.
type Gate interface {
	// Enter waits for the query's turn.
	Enter(ctx context.Context) (Turn, error)
}

// A Turn is one query's way through a Gate.
type Turn interface {
	// Connected says that the query has a connection.
	Connected()
	// Leave says that the query has ended, and how.
	Leave(err error)
}

type gateKey struct{}

// WithGate has the queries that are run under the returned context pass a gate.
func WithGate(ctx context.Context, gate Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

// Connections is how many connections loads can count on: mysql.connections, or those that are open
// while the server gives no more.
func (s *Primary) Connections() int {
	stats := s.pools.Load().reads.Stats()
	if s.full.Load() {
		return max(stats.OpenConnections, 1)
	}
	return stats.MaxOpenConnections
}
