// Package gormplugin tells unstale of the rows that an application changes through gorm. It writes
// them to the outbox in the same transaction, and can also invalidate their keys just after commit.
//
//	err := db.Use(&gormplugin.Plugin{
//		Tables: map[string]gormplugin.Table{"orders": {Columns: []string{"user_id"}}},
//	})
package gormplugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"gorm.io/gorm"
)

// Timeout is the longest that a commit waits for Plugin.Invalidate.
const Timeout = 300 * time.Millisecond

// Plugin is a gorm plugin. It sees Create, Save, Update and Delete, and not Exec or Raw.
type Plugin struct {
	// Tables are those whose changes are signalled, by the names that gorm has for them.
	Tables map[string]Table
	// Invalidate, if set, gets a transaction's changes just after it has committed. Its failure
	// is only logged, because the outbox has the same changes.
	Invalidate func(context.Context, []Change) error
	// Log gets those failures. The default is slog's.
	Log *slog.Logger
}

// Table says which columns are signalled. No others leave the table.
type Table struct {
	// PrimaryKey defaults to that of gorm's model or, for a statement without one, to id.
	PrimaryKey []string
	// Columns are the others that name a key or a tenant.
	Columns []string
}

// Change is one changed row. An insert has no Before, and a delete no After. A change with neither
// says that the statement's rows could not be identified, and has unstale sweep the table's models.
type Change struct {
	Table         string
	Before, After Row
}

// Row is the text of a row's signalled columns. One that is NULL is absent.
type Row map[string]string

// Name implements gorm.Plugin.
func (*Plugin) Name() string { return "unstale" }

// Initialize implements gorm.Plugin.
func (p *Plugin) Initialize(db *gorm.DB) error {
	if len(p.Tables) == 0 {
		return errors.New("unstale: the plugin lists no table; add those that the models read")
	}
	if prepared, ok := db.ConnPool.(*gorm.PreparedStmtDB); ok {
		prepared.ConnPool = &pool{prepared.ConnPool, p}
	} else {
		db.ConnPool = &pool{db.ConnPool, p}
		db.Statement.ConnPool = db.ConnPool
	}
	create := db.Callback().Create()
	update := db.Callback().Update()
	remove := db.Callback().Delete()
	return errors.Join(
		create.Before("gorm:create").Register("unstale:before", p.callback((*statement).beforeCreate)),
		create.Before("gorm:save_after_associations").Register("unstale:after", p.callback((*statement).afterCreate)),
		update.Before("gorm:update").Register("unstale:before", p.callback((*statement).lock)),
		update.Before("gorm:save_after_associations").Register("unstale:after", p.callback((*statement).afterUpdate)),
		remove.Before("gorm:delete").Register("unstale:before", p.callback((*statement).lock)),
		remove.Before("gorm:after_delete").Register("unstale:after", p.callback((*statement).afterDelete)),
	)
}

func (p *Plugin) callback(step func(*statement) error) func(*gorm.DB) {
	return func(db *gorm.DB) {
		table, listed := p.Tables[db.Statement.Table]
		if !listed || db.Error != nil || db.DryRun {
			return
		}
		err := errors.New("the outbox needs a transaction; use db.Transaction, or turn SkipDefaultTransaction off")
		if _, inTransaction := db.Statement.ConnPool.(gorm.TxCommitter); inTransaction {
			err = step(newStatement(db, table))
		}
		if err != nil {
			_ = db.AddError(fmt.Errorf("unstale: signal a change to %s: %w", db.Statement.Table, err))
		}
	}
}

// A signal is a change as the outbox has it.
type signal struct {
	Table  string `json:"table"`
	Op     string `json:"op"`
	Before *image `json:"before,omitempty"`
	After  *image `json:"after,omitempty"`
}

// chunkSize is how many rows go into one query, and into one row of the outbox.
const chunkSize = 200

// emit writes signals to the outbox, and keeps them for the commit.
func (s *statement) emit(signals []signal) error {
	for chunk := range slices.Chunk(signals, chunkSize) {
		payload, err := json.Marshal(chunk)
		if err == nil {
			err = s.session().Exec("INSERT INTO unstale_outbox (payload) VALUES (?)", string(payload)).Error
		}
		if err != nil {
			return err
		}
	}
	conn := s.db.Statement.ConnPool
	if prepared, ok := conn.(*gorm.PreparedStmtTX); ok {
		conn = prepared.Tx
	}
	if tx, ok := conn.(*transaction); ok {
		for _, signal := range signals {
			tx.add(Change{signal.Table, signal.Before.row(), signal.After.row()})
		}
	}
	return nil
}
