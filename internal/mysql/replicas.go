package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strconv"

	"github.com/unstale/unstale/models"
)

type replica struct {
	address string
	db      *sql.DB
}

func newReplica(e Endpoint) replica {
	return replica{e.Address, e.open(4, func(ctx context.Context, conn driver.Conn) error { return execute(ctx, conn, "SET autocommit = 1") })}
}

// HasReplicas reports whether any is listed.
func (s *Primary) HasReplicas() bool { return len(s.replicas) > 0 }

// ReplicaWait is how long a second delete waits for them.
func (s *Primary) ReplicaWait() models.Duration { return s.settings.ReplicaWait }

// ReplicasHave returns nil if every listed replica has reached the barrier. It may wait a second
// for each, and then names the one that has not.
func (s *Primary) ReplicasHave(ctx context.Context, b models.Barrier) error {
	for _, r := range s.replicas {
		if err := s.replicaHas(ctx, r, b); err != nil {
			return fmt.Errorf("replica %s: %w", r.address, err)
		}
	}
	return nil
}

func (s *Primary) replicaHas(ctx context.Context, r replica, b models.Barrier) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var reached bool
	var err error
	switch {
	case b.Marker != 0:
		table := quoteTable(models.TableName{Schema: s.Endpoint.Database, Name: MarkerTable})
		err = r.db.QueryRowContext(ctx, "SELECT COALESCE(MAX(n), 0) >= ? FROM "+table, b.Marker).Scan(&reached)
		if number(err) == noSuchTable { // the table's creation is replicated too
			err = nil
		}
	case b.Position != nil:
		reached, err = r.hasApplied(ctx, *b.Position)
	case s.Server().MariaDB():
		err = r.db.QueryRowContext(ctx, "SELECT MASTER_GTID_WAIT(?, 1) = 0", b.MariaDBGTIDs).Scan(&reached)
	default:
		return awaitGTIDs(ctx, r.db, b.GTIDs)
	}
	if err == nil && !reached {
		return ErrNotYet
	}
	return err
}

// hasApplied reports whether the replica follows a position's server itself, and has passed it.
func (r replica) hasApplied(ctx context.Context, wanted models.Position) (bool, error) {
	const appliedFile, appliedOffset, sourceUUID = 9, 21, 40 // the columns' names differ by version
	channels, err := show(ctx, r.db, "SHOW REPLICA STATUS")
	for _, status := range channels {
		offset, _ := strconv.ParseUint(status[appliedOffset], 10, 64)
		if status[sourceUUID] == wanted.Server {
			return models.Position{File: status[appliedFile], Offset: offset}.Compare(wanted) >= 0, nil
		}
	}
	return false, cmp.Or(err, errors.New("it does not follow the primary itself, so only the marker row can tell how far it is; restart unstale to make that row"))
}
