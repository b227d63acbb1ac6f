// Package sqlpool opens pools of MySQL connections that go on working when the server has no more to give.
package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
)

// growAfter is how long a pool that was refused a connection waits before it asks for more.
const growAfter = 5 * time.Second

// Open returns a pool of up to size connections. When the server refuses one more, the query waits
// for a connection that the pool has already. It fails only if there is none.
func Open(connector driver.Connector, size int) *sql.DB {
	p := &pool{Connector: connector, size: size}
	p.db = sql.OpenDB(p)
	p.resize(size)
	return p.db
}

// IsRefusal reports whether an error's number says that the server or the user has too many connections.
func IsRefusal(number uint16) bool { return number == 1040 || number == 1203 || number == 1226 }

type pool struct {
	driver.Connector
	db      *sql.DB
	size    int
	dialing atomic.Int32

	mu     sync.Mutex
	shrunk bool
}

// Connect implements driver.Connector.
func (p *pool) Connect(ctx context.Context) (driver.Conn, error) {
	p.dialing.Add(1)
	defer p.dialing.Add(-1)
	conn, err := p.Connector.Connect(ctx)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && IsRefusal(refusal.Number) && p.shrink() {
		return nil, retryable{err}
	}
	return conn, err
}

// shrink limits the pool to the connections that it has, for a while. It returns false if there are none.
func (p *pool) shrink() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	dialing := int(p.dialing.Load())
	established := p.db.Stats().OpenConnections - dialing // database/sql counts the dials too
	if established < 1 {
		return false
	}
	p.db.SetMaxOpenConns(established)
	if !p.shrunk {
		p.shrunk = true
		time.AfterFunc(growAfter, p.grow)
	}
	return true
}

func (p *pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrunk = false
	p.resize(p.size)
}

func (p *pool) resize(size int) {
	p.db.SetMaxOpenConns(size)
	p.db.SetMaxIdleConns(size)
}

// retryable makes database/sql look for a connection again, and keeps the cause in case that fails too.
type retryable struct{ error }

func (r retryable) Unwrap() []error { return []error{r.error, driver.ErrBadConn} }
