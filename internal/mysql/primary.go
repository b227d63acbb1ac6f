// Package mysql is everything that unstale asks MySQL in SQL: the schema, the values of keys,
// and whether a commit can be seen yet.
package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
)

// redial is how soon a connection is replaced, and so how soon a primary that has moved while the
// old one still answers is noticed.
const redial = 5 * time.Second

var errMoved = errors.New("the address of MySQL leads to another server now")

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
	schema schemaCache
	plans  map[string]*plan // by model; written by Compile alone
}

// pools are connections that all lead to one server. A wait on one server says nothing of a load
// from another, so a connection that finds another replaces them all.
type pools struct {
	server     Server
	reads      *sql.DB          // read-only
	control    *sql.DB          // positions, waits and the marker, which slow loads must not crowd out
	checkpoint checkpointSearch // on MariaDB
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
	for _, u := range settings.Replicas {
		endpoint, err := NewEndpoint(u, settings.TLS)
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		s.replicas = append(s.replicas, newReplica(endpoint))
	}
	return s, nil
}

// Close closes every connection.
func (s *Primary) Close() error {
	err := s.pools.Load().close()
	for _, r := range s.replicas {
		err = errors.Join(err, r.db.Close())
	}
	return err
}

func (p *pools) close() error { return errors.Join(p.reads.Close(), p.control.Close()) }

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

// Expect readies the source to load keys that were dirtied at origin. It returns false if the
// address leads to another server, whose rows may be older.
func (s *Primary) Expect(ctx context.Context, origin models.Origin) (bool, error) {
	s.schema.expect(origin.Schema)
	if origin.Server == "" || origin.Server == s.Server().Identity {
		return true, nil
	}
	server, err := s.Locate(ctx)
	return server.Identity == origin.Server, err
}

func (s *Primary) pin(server Server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.pools.Load()
	if old != nil && old.server == server {
		return
	}
	timeout := fmt.Sprintf("max_execution_time = %d, information_schema_stats_expiry = 0", s.settings.QueryTimeout.Std().Milliseconds())
	if server.MariaDB() {
		timeout = fmt.Sprintf("max_statement_time = %f", s.settings.QueryTimeout.Std().Seconds())
	}
	// Without autocommit a connection would keep its first snapshot, and GROUP_CONCAT cuts its
	// result short in silence unless it may pass the limit of a value.
	session := fmt.Sprintf("SET autocommit = 1, time_zone = '+00:00', sql_select_limit = %d, group_concat_max_len = %d, ", uint64(1<<64-1), s.limits.ValueSize+1)
	// These modes would alter odd dates on their way through a temporary table, or pad a CHAR.
	modes := "@@sql_mode"
	for _, mode := range []string{"TRADITIONAL", "NO_ZERO_IN_DATE", "NO_ZERO_DATE", "PAD_CHAR_TO_FULL_LENGTH"} {
		modes = fmt.Sprintf("REPLACE(%s, '%s', '')", modes, mode)
	}
	session += "sql_mode = CONCAT(" + modes + ", ',ALLOW_INVALID_DATES'), "
	open := func(connections int, statements ...string) *sql.DB {
		db := s.Endpoint.open(connections, func(ctx context.Context, conn driver.Conn) error {
			found, err := identify(ctx, conn)
			if err != nil {
				return err
			}
			if found != server {
				s.pin(found)
				return errMoved
			}
			return execute(ctx, conn, statements...)
		})
		db.SetConnMaxLifetime(redial)
		return db
	}
	s.pools.Store(&pools{
		server:  server,
		reads:   open(s.settings.Connections, "SET NAMES utf8mb4", session+timeout, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY"),
		control: open(4, "SET autocommit = 1"),
	})
	if s.Forget(); old != nil {
		_ = old.close() // queries under way finish first, each on its own connection
	}
}
