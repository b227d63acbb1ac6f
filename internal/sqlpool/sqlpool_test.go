package sqlpool_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/sqlpool"
)

// server gives out connections while it has room, and a ping on one takes 10 ms.
type server struct {
	driver.Connector
	room atomic.Int32
}

func (s *server) Connect(context.Context) (driver.Conn, error) {
	time.Sleep(time.Millisecond)
	if s.room.Add(-1) < 0 {
		s.room.Add(1)
		return nil, &mysql.MySQLError{Number: 1040, Message: "Too many connections"}
	}
	return &conn{}, nil
}

type conn struct{ driver.Conn }

func (*conn) Close() error { return nil }

func (*conn) Ping(context.Context) error {
	time.Sleep(10 * time.Millisecond)
	return nil
}

func pingAtOnce(t *testing.T, db *sql.DB, n int) {
	var pings sync.WaitGroup
	for range n {
		pings.Go(func() { assert.NoError(t, db.PingContext(t.Context())) })
	}
	pings.Wait()
}

func TestAPoolSharesItsConnectionsWhileTheServerIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		db := sqlpool.Open(s, 8)
		defer func() { _ = db.Close() }()
		require.ErrorContains(t, db.PingContext(t.Context()), "Too many connections")

		s.room.Store(2)
		pingAtOnce(t, db, 2)
		pingAtOnce(t, db, 20)

		s.room.Store(100)
		time.Sleep(time.Minute)
		pingAtOnce(t, db, 20)
		require.Equal(t, 8, db.Stats().Idle)
	})
}
