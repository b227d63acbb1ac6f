// Package mysql is everything that unstale asks MySQL in SQL: the schema, the values of keys,
// and whether a commit can be seen yet.
package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
)

// Primary is the primary, and the replicas that applications read.
type Primary struct {
	Endpoint Endpoint
	// Passive turns off the visibility wait where that may write, which is without GTIDs.
	Passive bool

	settings config.MySQL
	limits   config.Limits
	replicas []replica

	mu     sync.Mutex // held to replace pools
	pools  atomic.Pointer[pools]
	schema atomic.Pointer[Schema]
	plans  map[string]*plan // by model; written by Compile alone

	epochMu sync.Mutex
	epoch   int64 // see expectSchema

	log          atomic.Pointer[slog.Logger]
	full         atomic.Bool // the last probe met too many connections
	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

// Open connects to the primary.
func Open(ctx context.Context, settings config.MySQL, limits config.Limits) (*Primary, error) {
	s := &Primary{settings: settings, limits: limits, plans: map[string]*plan{}}
	var err error
	if s.Endpoint, err = NewEndpoint(settings.URL, settings.TLS); err != nil {
		return nil, err
	}
	if _, err = s.Locate(ctx); err != nil {
		return nil, err
	}
	s.LogTo(slog.New(slog.DiscardHandler))
	watchCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stopWatching = stop
	s.watching.Go(func() { s.watch(watchCtx) })
	for _, u := range settings.Replicas {
		endpoint, err := NewEndpoint(u, settings.TLS)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.replicas = append(s.replicas, newReplica(endpoint))
	}
	return s, nil
}

// LogTo says where to report that new connections fail.
func (s *Primary) LogTo(log *slog.Logger) { s.log.Store(log) }

// Close closes every connection.
func (s *Primary) Close() error {
	s.stopWatching()
	s.watching.Wait()
	err := s.pools.Load().close()
	for _, r := range s.replicas {
		err = errors.Join(err, r.db.Close())
	}
	return err
}

// Server is the server that queries go to.
func (s *Primary) Server() Server { return s.pools.Load().server }

// Limits are the bounds on what is loaded.
func (s *Primary) Limits() config.Limits { return s.limits }

// Locate finds out, on a new connection, which server the address leads to now.
func (s *Primary) Locate(ctx context.Context) (server Server, err error) {
	probe := s.Endpoint.open(1, func(ctx context.Context, conn driver.Conn) (err error) {
		server, err = identify(ctx, conn)
		return err
	})
	defer func() { _ = probe.Close() }()
	if err := probe.PingContext(ctx); err != nil {
		return server, fmt.Errorf("connect to MySQL at %s: %w", s.Endpoint.Address, err)
	}
	s.pin(server)
	return server, nil
}

// Expect readies the primary to load keys that were dirtied at origin. It returns false if the
// address leads to another server, whose rows may be older.
func (s *Primary) Expect(ctx context.Context, origin models.Origin) (bool, error) {
	s.expectSchema(origin.Schema)
	if origin.Server == "" || origin.Server == s.Server().Identity {
		return true, nil
	}
	server, err := s.Locate(ctx)
	return server.Identity == origin.Server, err
}
