package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/unstale/unstale/client/shared/deadline"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// run prepares a query and runs it once for each list of arguments. A prepared statement binds
// its parameters, and its rows come in binary: as text, MySQL rounds a FLOAT.
func (s *Primary) run(ctx context.Context, query string, runs [][]any, row func(run int, r *result) error) (columns []keys.Column, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.settings.QueryTimeout.Std())
	defer cancel()
	var turn Turn
	if gate, ok := ctx.Value(gateKey{}).(Gate); ok {
		if turn, err = gate.Enter(ctx); err != nil {
			return nil, fmt.Errorf("wait for a connection to MySQL: %w", err)
		}
		defer func() { turn.Leave(err) }()
	}
	p := s.pools.Load()
	conn, err := p.reads.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to MySQL: %w", err)
	}
	defer func() { _ = conn.Close() }()
	if turn != nil {
		turn.Connected()
	}
	p.killOnCancel(ctx, conn, func(running context.Context) {
		columns, err = runOn(ctx, running, conn, sessionOf(conn).tag+query, runs, row)
	})
	// When a KILL or its own timeout interrupts SLEEP or GET_LOCK, MySQL may give a wrong result and no error.
	if ended := deadline.Err(ctx); ended != nil {
		return nil, queryError(ended)
	}
	if number(err) == accessDenied { // a session may not see a later GRANT
		discard(conn)
	}
	return columns, err
}

// runOn hands on no row once ctx has ended, but closes the socket only when running ends.
func runOn(ctx, running context.Context, conn *sql.Conn, query string, runs [][]any, row func(run int, r *result) error) ([]keys.Column, error) {
	running, closeSocket := context.WithCancel(running)
	defer closeSocket()
	statement, err := conn.PrepareContext(running, query)
	if err != nil {
		return nil, queryError(err)
	}
	defer func() { _ = statement.Close() }()
	var columns []keys.Column
	for i := 0; i < len(runs) && ctx.Err() == nil; i++ {
		rows, err := statement.QueryContext(running, runs[i]...)
		if err != nil {
			return nil, queryError(err)
		}
		r, cells := newResult(rows)
		for rows.Next() {
			if ctx.Err() != nil {
				continue // the connection can be kept only once the rest has been read
			}
			if err = rows.Scan(cells...); err == nil {
				err = row(i, r)
			}
			if err != nil && ctx.Err() == nil {
				closeSocket() // or Close would read all the rest
				_ = rows.Close()
				return nil, err
			}
		}
		if err := rows.Err(); err != nil {
			return nil, queryError(err)
		}
		columns = r.columns
	}
	return columns, nil
}

// newResult returns a result for the columns of rows, and the cells that scan a row into it.
func newResult(rows *sql.Rows) (*result, []any) {
	types, _ := rows.ColumnTypes() // an error here is in rows.Err too
	r := &result{values: make([]keys.Value, len(types))}
	cells := make([]any, len(types))
	for i, t := range types {
		r.columns = append(r.columns, keys.Column{Name: t.Name(), Kind: kindOf(t.DatabaseTypeName())})
		r.labels = append(r.labels, append(models.AppendJSON(nil, keys.Text, keys.TextValue(t.Name())), ':'))
		cells[i] = &cell{kind: r.columns[i].Kind, bit: t.DatabaseTypeName() == "BIT", value: &r.values[i]}
	}
	return r, cells
}

func queryError(err error) error {
	if number(err) == lockWaitTimeout {
		return fmt.Errorf("a table is locked, by LOCK TABLES or by DDL that runs or waits: %w", err)
	}
	return fmt.Errorf("query MySQL: %w", err)
}

// discard closes a connection instead of returning it to its pool.
func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// each runs a query once.
func (s *Primary) each(ctx context.Context, query string, args []any, row func(*result) error) error {
	_, err := s.run(ctx, query, [][]any{args}, func(_ int, r *result) error { return row(r) })
	return err
}

// inspect runs a query about the schema. Unlike a load, it waits for a lock for the whole query
// timeout, since a start or the reading of the binlog would fail with it.
func (s *Primary) inspect(ctx context.Context, query string, args []any, row func(*result) error) ([]keys.Column, error) {
	timeout := s.settings.QueryTimeout.Std()
	if s.Server().MariaDB() { // its information_schema would leave out a locked table, with only a warning
		query = fmt.Sprintf("SET STATEMENT lock_wait_timeout = %d FOR %s", (timeout+lockWait)/time.Second, query)
	}
	giveUpAt := time.Now().Add(timeout)
	for gaveRows := false; ; {
		columns, err := s.run(ctx, query, [][]any{args}, func(_ int, r *result) error {
			gaveRows = true
			return row(r)
		})
		if number(err) != lockWaitTimeout || gaveRows || time.Now().After(giveUpAt) {
			return columns, err
		}
	}
}

// texts is inspect, for a small result as strings, with NULL as the empty one.
func (s *Primary) texts(ctx context.Context, query string, args ...any) (rows [][]string, err error) {
	_, err = s.inspect(ctx, query, args, func(r *result) error {
		row := make([]string, len(r.values))
		for i, v := range r.values {
			row[i] = string(v.Text)
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}
