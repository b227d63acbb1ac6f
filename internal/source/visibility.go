package source

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/unstale/unstale/models"
)

// MarkerTable is unstale's one table in the source, needed only without GTIDs.
const MarkerTable = "unstale_marker"

const (
	createMarker = "CREATE TABLE IF NOT EXISTS " + MarkerTable + " (id TINYINT PRIMARY KEY, n BIGINT NOT NULL) ENGINE=InnoDB"
	// controlTimeout bounds one question to a server, so that a silent link does not hang its asker.
	controlTimeout = 5 * time.Second
)

// ErrNotYet says that a wait ran out, and can be tried again.
var ErrNotYet = errors.New("not visible yet")

// AwaitVisible returns once every connection can see each commit that the binlog has delivered;
// gtids are their ids, if they have any. The binlog gets a commit before other connections do, so
// a load without this wait could cache the old row.
func (s *Source) AwaitVisible(ctx context.Context, gtids string) (models.Barrier, error) {
	p := s.pools.Load()
	if p.server.GTIDs {
		return models.Barrier{GTIDs: gtids}, awaitGTIDs(ctx, p.control, gtids)
	}
	marker, err := s.commitMarker(ctx, p)
	return models.Barrier{Marker: marker}, err
}

// Barrier returns a barrier that lies after every commit that can be seen now.
func (s *Source) Barrier(ctx context.Context) (barrier models.Barrier, err error) {
	if s.Server().GTIDs {
		barrier.GTIDs, _, err = s.Executed(ctx)
		return barrier, err
	}
	return s.AwaitVisible(ctx, "")
}

func awaitGTIDs(ctx context.Context, db *sql.DB, gtids string) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var timedOut bool
	// The set is written out in hexadecimal to save a round trip on every batch.
	if err := db.QueryRowContext(ctx, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET(_ascii x'%x', 1)", gtids)).Scan(&timedOut); err != nil {
		return fmt.Errorf("wait for GTIDs: %w", err)
	}
	if timedOut {
		return ErrNotYet
	}
	return nil
}

// commitMarker commits a logged change. Commits show in the order of the log, so once it returns,
// all that was logged before it shows. That holds only if it was logged and commits are ordered.
func (s *Source) commitMarker(ctx context.Context, p *pools) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.settings.QueryTimeout.Std())
	defer cancel()
	update := "UPDATE " + MarkerTable + " SET n = LAST_INSERT_ID(n + 1) WHERE id = 1 AND @@sql_log_bin"
	if !p.server.MariaDB() {
		update += " AND @@global.binlog_order_commits"
	}
	for attempt := range 2 {
		result, err := p.control.ExecContext(ctx, update)
		if err == nil {
			if changed, _ := result.RowsAffected(); changed == 1 {
				return result.LastInsertId()
			}
		}
		if attempt > 0 {
			break
		} else if number(err) == noSuchTable {
			_, err = p.control.ExecContext(ctx, createMarker)
		}
		if err == nil {
			_, err = p.control.ExecContext(ctx, "INSERT IGNORE INTO "+MarkerTable+" VALUES (1, 0)")
		}
		if err != nil {
			return 0, fmt.Errorf("commit the marker: %w", err)
		}
	}
	return 0, errors.New("commit the marker: it proves nothing unless sql_log_bin and binlog_order_commits are ON")
}

type replica struct {
	address string
	db      *sql.DB
}

func newReplica(e Endpoint) replica {
	return replica{e.Address, e.open(4, func(ctx context.Context, conn driver.Conn) error { return execute(ctx, conn, "SET autocommit = 1") })}
}

// HasReplicas reports whether any is listed.
func (s *Source) HasReplicas() bool { return len(s.replicas) > 0 }

// ReplicaWait is how long a second delete waits for them.
func (s *Source) ReplicaWait() models.Duration { return s.settings.ReplicaWait }

// ReplicasHave returns nil if every listed replica has reached the barrier. It may wait a second
// for each, and then names the one that has not.
func (s *Source) ReplicasHave(ctx context.Context, b models.Barrier) error {
	for _, r := range s.replicas {
		if err := s.replicaHas(ctx, r, b); err != nil {
			return fmt.Errorf("replica %s: %w", r.address, err)
		}
	}
	return nil
}

func (s *Source) replicaHas(ctx context.Context, r replica, b models.Barrier) error {
	if b.Marker == 0 {
		return awaitGTIDs(ctx, r.db, b.GTIDs)
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var marker int64
	table := quoteTable(models.TableName{Schema: s.Endpoint.Database, Name: MarkerTable})
	err := r.db.QueryRowContext(ctx, "SELECT COALESCE(MAX(n), 0) FROM "+table).Scan(&marker)
	if err != nil && number(err) != noSuchTable { // the table's creation is replicated too
		return err
	}
	if marker < b.Marker {
		return ErrNotYet
	}
	return nil
}
