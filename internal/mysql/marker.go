package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unstale/unstale/internal/wait"
)

// MarkerTable is unstale's one table on the primary. MySQL needs it without GTIDs: commits show in
// the order of the log, so once a logged change to it returns, all that was logged before shows too.
//
// It is in the user's database, and so in their dumps. A restore drops it, creates it and inserts
// its row, and would abort if unstale did either in between. So unstale does that only at its start.
const MarkerTable = "unstale_marker"

const (
	createMarker = "CREATE TABLE IF NOT EXISTS " + MarkerTable + " (id TINYINT PRIMARY KEY, n BIGINT NOT NULL) ENGINE=InnoDB"
	insertMarker = "INSERT IGNORE INTO " + MarkerTable + " VALUES (1, 0)"
	// The value follows the clock, so that it still rises after a restore has brought back an old one.
	updateMarker = "UPDATE " + MarkerTable + " SET n = LAST_INSERT_ID(GREATEST(n + 1, %d)) WHERE id = 1 AND @@sql_log_bin AND @@global.binlog_order_commits"
	// restoreStep is longer than a restore takes from dropping the table to inserting its row.
	restoreStep = 3 * time.Second
)

var errReadOnly = errors.New("the server is read-only, and the visibility wait writes to its log where there are no MySQL GTIDs; name the primary in mysql.url")

// MarkerMissing reports whether the server needs the marker row, and lacks it.
func (s *Primary) MarkerMissing(ctx context.Context) (bool, error) {
	if server := s.Server(); server.GTIDs || server.MariaDB() {
		return false, nil
	}
	rows, err := s.pools.Load().show(ctx, "SELECT n FROM "+MarkerTable)
	if number(err) == noSuchTable {
		return true, nil
	}
	return err == nil && len(rows) == 0, err
}

// CreateMarker makes the marker table and its row, if the server needs them and they stay missing
// for a while.
func (s *Primary) CreateMarker(ctx context.Context) error {
	for _, pause := range []time.Duration{0, restoreStep} {
		if err := wait.Sleep(ctx, pause); err != nil {
			return err
		}
		if missing, err := s.MarkerMissing(ctx); !missing {
			return err
		}
	}
	for _, statement := range []string{createMarker, insertMarker} {
		if _, err := s.pools.Load().control.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("create %s: %w", MarkerTable, err)
		}
	}
	return nil
}

// checkMarker tries the grants that the visibility wait needs, and creates nothing.
func (s *Primary) checkMarker(ctx context.Context) error {
	p := s.pools.Load()
	statements := []string{insertMarker}
	if !p.server.MariaDB() {
		statements = append(statements, createMarker, fmt.Sprintf(updateMarker, 0))
	}
	for _, text := range statements { // MySQL checks the grants when it prepares one
		statement, err := p.control.PrepareContext(ctx, text)
		if err == nil {
			err = statement.Close()
		}
		if err != nil && number(err) != noSuchTable {
			return err
		}
	}
	return s.AwaitVisible(ctx, "")
}

// commitMarker returns once all that is in the log shows. It gives the marker's new value, or zero
// if its row is missing.
func (s *Primary) commitMarker(ctx context.Context, p *pools) (int64, error) {
	updating, cancel := context.WithTimeout(ctx, s.settings.QueryTimeout.Std())
	defer cancel()
	result, err := p.control.ExecContext(updating, fmt.Sprintf(updateMarker, time.Now().UnixMicro()))
	if err == nil {
		if changed, _ := result.RowsAffected(); changed == 1 {
			return result.LastInsertId()
		}
	} else if number(err) != noSuchTable {
		return 0, fmt.Errorf("commit the marker: %w", err)
	}
	return 0, s.logNoOp(ctx, p)
}

// logNoOp does what a commit of the marker does, without its table: ANALYZE TABLE is logged, and
// waits for its turn, even if there is no such table. It is the last resort, because other readers
// of the log take it for DDL.
func (s *Primary) logNoOp(ctx context.Context, p *pools) error {
	ctx, cancel := context.WithTimeout(ctx, s.settings.QueryTimeout.Std())
	defer cancel()
	ordered := "SELECT @@sql_log_bin AND @@global.binlog_order_commits"
	if p.server.MariaDB() {
		ordered = "SELECT @@sql_log_bin"
	}
	var proves, writable bool
	err := p.control.QueryRowContext(ctx, ordered+", CONCAT(@@global.read_only) IN ('0', 'OFF')").Scan(&proves, &writable)
	switch {
	case err != nil:
	case !proves:
		err = errors.New("it proves nothing unless sql_log_bin and binlog_order_commits are ON")
	case !writable: // it would be logged all the same, and on a replica that can stop replication
		err = errReadOnly
	default:
		_, err = p.control.ExecContext(ctx, "ANALYZE TABLE "+MarkerTable)
	}
	if err != nil {
		return fmt.Errorf("commit the marker: %w", err)
	}
	return nil
}
