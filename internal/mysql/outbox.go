package mysql

import (
	"context"
	"fmt"
	"strconv"

	"github.com/unstale/unstale/models"
)

// OutboxTable holds the signals that applications write in their own transactions.
const OutboxTable = "unstale_outbox"

const (
	createOutbox = "CREATE TABLE IF NOT EXISTS " + OutboxTable +
		" (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, payload LONGTEXT NOT NULL, error TEXT) ENGINE=InnoDB CHARSET=utf8mb4"
	// The join finds each row by its id. For a list of ids MySQL may scan the table, even with its
	// index forced, and would then wait for every transaction that has a row in it.
	deleteOutbox = "DELETE o FROM (%s) AS relayed STRAIGHT_JOIN " + OutboxTable + " AS o FORCE INDEX (PRIMARY) ON o.id = relayed.id"
	rejectOutbox = "UPDATE " + OutboxTable + " SET error = ? WHERE id = ?"
)

// CheckOutbox creates the outbox if it is missing, and checks that it can be relayed.
func (s *Primary) CheckOutbox(ctx context.Context, problems *models.Problems) {
	_, err := s.OutboxEnd(ctx)
	if number(err) == noSuchTable {
		err = s.write(ctx, createOutbox)
	}
	for _, probe := range []string{"DELETE FROM " + OutboxTable, "UPDATE " + OutboxTable + " SET error = payload"} {
		if err == nil {
			err = s.write(ctx, probe+" WHERE FALSE")
		}
	}
	if err != nil {
		outbox := quoteTable(models.TableName{Schema: s.Endpoint.Database, Name: OutboxTable})
		problems.Add("sources.outbox", "%v; run %s", err, s.Grant(ctx, "CREATE, SELECT, UPDATE, DELETE", outbox))
	}
}

func (s *Primary) write(ctx context.Context, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	if _, err := s.pools.Load().control.ExecContext(ctx, statement, args...); err != nil {
		return fmt.Errorf("write to %s: %w", OutboxTable, err)
	}
	return nil
}

// OutboxEnd returns the highest id that waits to be relayed, or zero.
func (s *Primary) OutboxEnd(ctx context.Context) (uint64, error) {
	rows, err := s.pools.Load().show(ctx, "SELECT id FROM "+OutboxTable+" WHERE error IS NULL ORDER BY id DESC LIMIT 1")
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", OutboxTable, err)
	}
	if len(rows) == 0 {
		return 0, nil
	}
	return strconv.ParseUint(rows[0][0], 10, 64)
}

// outboxRows is how many rows are relayed at once.
const outboxRows = 500

// ReadOutbox returns the first rows up to an id, until they pass maxBytes together. It keeps no
// cursor, so a row that commits after one with a higher id is found all the same. A payload that
// is longer than maxBytes is cut, to a length that still is.
func (s *Primary) ReadOutbox(ctx context.Context, end uint64, maxBytes int) (ids []uint64, payloads [][]byte, err error) {
	query := fmt.Sprintf("SELECT id, LEFT(payload, %d) FROM %s WHERE id <= %d AND error IS NULL ORDER BY id LIMIT %d", maxBytes+1, OutboxTable, end, outboxRows)
	err = s.each(ctx, query, nil, func(r *result) error {
		id, err := strconv.ParseUint(string(r.values[0].Text), 10, 64)
		if maxBytes >= 0 {
			ids = append(ids, id)
			payloads = append(payloads, append([]byte{}, r.values[1].Text...))
			maxBytes -= len(r.values[1].Text)
		}
		return err
	})
	return ids, payloads, err
}

// FinishOutbox deletes the rows that have no refusal. The others stay, with their causes.
func (s *Primary) FinishOutbox(ctx context.Context, ids []uint64, refusals []error) error {
	var relayed []any
	for i, id := range ids {
		if refusals[i] == nil {
			relayed = append(relayed, id)
		} else if err := s.write(ctx, rejectOutbox, strconv.QuoteToASCII(refusals[i].Error()), id); err != nil {
			return err
		}
	}
	if len(relayed) == 0 {
		return nil
	}
	return s.write(ctx, fmt.Sprintf(deleteOutbox, repeat("SELECT CAST(? AS UNSIGNED) AS id", " UNION ALL ", len(relayed))), relayed...)
}
