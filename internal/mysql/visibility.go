package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/unstale/unstale/models"
)

// controlTimeout bounds one question to a server, so that a silent link does not hang its asker.
const controlTimeout = 5 * time.Second

// ErrNotYet says that a wait ran out, and can be tried again.
var ErrNotYet = errors.New("not visible yet")

// AwaitVisible returns once every connection can see each commit that the binlog has delivered;
// gtids are their ids, if they have any. The binlog gets a commit before other connections do, so
// a load without this wait could cache the old row.
func (s *Primary) AwaitVisible(ctx context.Context, gtids string) error {
	switch p := s.pools.Load(); {
	case p.server.GTIDs:
		return awaitGTIDs(ctx, p.control, gtids)
	case s.Passive:
		return nil
	case p.server.MariaDB():
		if visible, err := s.awaitSnapshot(ctx, p); visible || err != nil {
			return err
		}
		return s.logNoOp(ctx, p)
	default:
		_, err := s.commitMarker(ctx, p)
		return err
	}
}

// Barrier returns a barrier that lies after every commit that can be seen now.
func (s *Primary) Barrier(ctx context.Context) (barrier models.Barrier, err error) {
	switch p := s.pools.Load(); {
	case p.server.GTIDs:
		barrier.GTIDs, _, err = s.Executed(ctx)
	case p.server.MariaDB():
		var values map[string]string
		values, err = s.variables(ctx, "gtid_binlog_pos")
		barrier.MariaDBGTIDs = values["gtid_binlog_pos"]
	default:
		barrier.Marker, err = s.commitMarker(ctx, p)
		if err == nil && barrier.Marker == 0 {
			barrier.Position = &models.Position{}
			*barrier.Position, err = s.End(ctx)
		}
	}
	return barrier, err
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
