package gormplugin

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"gorm.io/gorm"
)

// A pool begins transactions that know when they commit, which gorm has no callback for.
type pool struct {
	gorm.ConnPool
	plugin *Plugin
}

// BeginTx implements gorm.ConnPoolBeginner.
func (p *pool) BeginTx(ctx context.Context, options *sql.TxOptions) (gorm.ConnPool, error) {
	beginner, ok := p.ConnPool.(gorm.TxBeginner)
	if !ok {
		return nil, fmt.Errorf("unstale: a %T begins no transactions; add this plugin before others that wrap the pool", p.ConnPool)
	}
	tx, err := beginner.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return &transaction{Tx: tx, pool: p, ctx: ctx, savepoints: map[string]int{}}, nil
}

// GetDBConn implements gorm.GetDBConnector.
func (p *pool) GetDBConn() (*sql.DB, error) {
	if db, ok := p.ConnPool.(*sql.DB); ok {
		return db, nil
	}
	return nil, gorm.ErrInvalidDB
}

type transaction struct {
	*sql.Tx
	pool *pool
	ctx  context.Context

	mu         sync.Mutex
	changes    []Change
	savepoints map[string]int // how many changes came before each
}

// GetDBConn implements gorm.GetDBConnector.
func (t *transaction) GetDBConn() (*sql.DB, error) { return t.pool.GetDBConn() }

func (t *transaction) add(change Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes = append(t.changes, change)
}

// ExecContext forgets the changes of a nested transaction that rolls back.
func (t *transaction) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.Tx.ExecContext(ctx, query, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	if name, ok := strings.CutPrefix(query, "SAVEPOINT "); ok && err == nil {
		t.savepoints[name] = len(t.changes)
	} else if name, ok := strings.CutPrefix(query, "ROLLBACK TO SAVEPOINT "); ok && err == nil {
		if n, known := t.savepoints[name]; known {
			t.changes = t.changes[:min(n, len(t.changes))]
		}
	}
	return result, err
}

// Commit implements gorm.TxCommitter.
func (t *transaction) Commit() error {
	err := t.Tx.Commit()
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.pool.plugin; err == nil && p.Invalidate != nil && len(t.changes) > 0 {
		if err := p.invalidate(t.ctx, t.changes); err != nil {
			cmp.Or(p.Log, slog.Default()).Warn("unstale: invalidating after a commit failed; the outbox will do it", "error", err)
		}
	}
	return err
}

// invalidate returns within Timeout, even if the application's function ignores its context or panics.
func (p *Plugin) invalidate(ctx context.Context, changes []Change) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("it panicked: %v", cause)
			}
		}()
		done <- p.Invalidate(ctx, changes)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
