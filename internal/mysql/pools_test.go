package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	sleepyTable = "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)"
	sleepyModel = `{table: t, key: "t:{id}", strategy: rebuild, query: "SELECT v FROM t WHERE id = :id AND SLEEP(v) = 0"}`
)

func load(ctx context.Context, primary *mysql.Primary, m *catalog.Model) error {
	keys, _ := mysql.Parse(m, []string{"t:1"})
	return primary.LoadQuery(ctx, m, keys[0], func(int, []byte, []byte) error { return nil })
}

// awaitState waits until some connection is in a state, or until none is.
func awaitState(t *testing.T, db *sql.DB, state string, wanted bool) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if slices.ContainsFunc(testenv.Rows(t, db, "SHOW PROCESSLIST"), func(row []string) bool { return strings.Contains(row[6], state) }) != wanted {
			return fmt.Errorf("a connection is in the state %q: %t", state, !wanted)
		}
		return nil
	})
}

func TestALockedTableFailsALoadSoonAndStopsNoStart(t *testing.T) {
	t.Parallel()
	server, db := startShop(t, sleepyTable)
	primary, c := open(t, server.Address(), time.Hour, sleepyModel)
	var problems models.Problems
	m := primary.Compile(t.Context(), c.Models, &problems)[0]
	locker, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer func() { _ = locker.Close() }()
	_, err = locker.ExecContext(t.Context(), "LOCK TABLES t WRITE")
	require.NoError(t, err)

	starting, _ := open(t, server.Address(), time.Hour, sleepyModel)
	compiled := starting.Compile(t.Context(), c.Models, &problems)
	require.False(t, problems.Fatal())
	require.Contains(t, problems[0].Message, "locked")
	err = load(t.Context(), primary, m)
	require.ErrorContains(t, err, "a table is locked")
	require.False(t, mysql.Permanent(err))

	_, err = locker.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	require.NoError(t, load(t.Context(), starting, compiled[0]))
	require.False(t, starting.Unites("t"))
	keys, _ := mysql.Parse(compiled[0], []string{"t:1", "t:2"})
	require.NoError(t, starting.LoadQuery(t.Context(), compiled[0], keys[0], func(int, []byte, []byte) error { return nil }))
	require.True(t, starting.Unites("t"), "the first load of several keys makes up for the check")
}

func TestACanceledLoadEndsInTheServerAndAClosedConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	server, db := startShop(t, sleepyTable)
	primary, c := open(t, server.Address(), time.Hour, sleepyModel)
	m := primary.Compile(t.Context(), c.Models, &models.Problems{})[0]
	// Unlike SLEEP, this does not notice that its client has gone.
	busy, c := open(t, server.Address(), time.Hour, `{table: t, key: "t:{id}", strategy: rebuild, query: "SELECT BENCHMARK(v * 1e12, SLEEP(0.01)) AS b FROM t WHERE id = :id"}`)
	slow := busy.Compile(t.Context(), c.Models, &models.Problems{})[0]
	testenv.Exec(t, db, "UPDATE t SET v = 1")
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { failed <- load(ctx, busy, slow) }()
	awaitState(t, db, "User sleep", true)
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	testenv.Exec(t, db, "SET lock_wait_timeout = 60; ALTER TABLE t ADD note INT; UPDATE t SET v = 0")

	for _, row := range testenv.Rows(t, db, "SHOW PROCESSLIST") {
		if row[1] == "shop" {
			_, _ = db.ExecContext(t.Context(), "KILL "+row[0]) // a probe's may have ended
		}
	}
	testenv.Eventually(t, func() error { return load(t.Context(), primary, m) })
}

// movableAddress leads each new connection to the server in upstream, if any, and leaves the older ones alone.
func movableAddress(t *testing.T, upstream *atomic.Pointer[testenv.MySQL]) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return testenv.Forward(t, listener, func() string {
		if server := upstream.Load(); server != nil {
			return server.Address()
		}
		return "" // no dial is made, and the connection is closed
	})
}

func TestAMovedPrimaryIsNoticedWhileTheOldOneStillAnswers(t *testing.T) {
	t.Parallel()
	old, _ := startShop(t, sleepyTable)
	promoted, _ := startShop(t, sleepyTable)
	var upstream atomic.Pointer[testenv.MySQL]
	upstream.Store(old)
	primary, _ := open(t, movableAddress(t, &upstream), time.Minute, sleepyModel)
	before, err := primary.End(t.Context())
	require.NoError(t, err)
	_, err = primary.Tables(t.Context(), mysql.AllTables)
	require.NoError(t, err)

	upstream.Store(promoted)
	testenv.Eventually(t, func() error {
		end, err := primary.End(t.Context())
		if end.Server == before.Server {
			return errors.New("it still asks the old primary")
		}
		return err
	})
}

// logLines is a log that a test can wait on.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestTheOldPrimaryIsLeftWhileTheNewOneTakesNoConnections(t *testing.T) {
	t.Parallel()
	old, _ := startShop(t, sleepyTable)
	var upstream atomic.Pointer[testenv.MySQL]
	upstream.Store(old)
	primary, _ := open(t, movableAddress(t, &upstream), time.Minute, sleepyModel)
	lines := make(logLines, 1)
	primary.LogTo(slog.New(slog.NewTextHandler(lines, nil)))
	_, err := primary.End(t.Context())
	require.NoError(t, err)

	upstream.Store(nil)
	testenv.Eventually(t, func() error {
		if slices.ContainsFunc(testenv.Rows(t, old.Root, "SHOW PROCESSLIST"), func(row []string) bool { return row[1] == "shop" }) {
			return errors.New("it is still connected to the old primary")
		}
		return nil
	})
	_, err = primary.End(t.Context())
	require.Error(t, err)
	require.Len(t, lines, 1)
	require.Contains(t, <-lines, "MySQL gives no new connection")
}

// waiting returns the ids of the connections in a state.
func waiting(t *testing.T, db *sql.DB, state string) (ids []string) {
	for _, row := range testenv.Rows(t, db, "SHOW PROCESSLIST") {
		if strings.Contains(row[6], state) {
			ids = append(ids, row[0])
		}
	}
	return ids
}

func TestACanceledLoadKeepsItsConnection(t *testing.T) {
	t.Parallel()
	server, db := startShop(t, sleepyTable)
	primary, c := open(t, server.Address(), time.Hour, sleepyModel)
	m := primary.Compile(t.Context(), c.Models, &models.Problems{})[0]
	locker, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer func() { _ = locker.Close() }()
	for _, c := range []struct{ cause, state string }{{"UPDATE t SET v = 3000", "User sleep"}, {"LOCK TABLES t WRITE", "metadata lock"}} {
		_, err = locker.ExecContext(t.Context(), c.cause)
		require.NoError(t, err)
		testenv.Eventually(t, func() error { // a pause of the server costs the connection, and the round is tried again
			ctx, cancel := context.WithCancel(t.Context())
			failed := make(chan error, 1)
			go func() { failed <- load(ctx, primary, m) }()
			var ids []string
			for len(ids) == 0 && len(failed) == 0 {
				ids = waiting(t, db, c.state)
			}
			before := primary.OpenReads()
			cancel()
			if err := <-failed; !errors.Is(err, context.Canceled) {
				return fmt.Errorf("the load ended by itself: %w", err)
			}
			if primary.OpenReads() < before {
				awaitState(t, db, c.state, false)
				return fmt.Errorf("the connection was closed after %s", c.cause)
			}
			return nil
		})
	}
}

func TestAnothersQueryUnderTheSameIDIsNotKilled(t *testing.T) {
	t.Parallel()
	server, db := startShop(t, sleepyTable)
	primary, c := open(t, server.Address(), time.Hour, sleepyModel)
	m := primary.Compile(t.Context(), c.Models, &models.Problems{})[0]
	testenv.Exec(t, db, "UPDATE t SET v = 3000")
	go func() { _ = load(t.Context(), primary, m) }()
	awaitState(t, db, "User sleep", true)
	ids := waiting(t, db, "User sleep")
	require.NoError(t, primary.KillQuery(t.Context(), ids[0]))
	for range 20 { // a KILL would take a moment to show
		require.Equal(t, ids, waiting(t, db, "User sleep"))
	}
}

func TestAFullServerLeavesTwoConnectionsToCountOn(t *testing.T) {
	t.Parallel()
	server, _ := startShop(t, sleepyTable)
	testenv.Exec(t, server.Root, "ALTER USER shop WITH MAX_USER_CONNECTIONS 100") // without a limit, none is counted
	primary, c := open(t, server.Address(), time.Hour, sleepyModel)
	expect := func(what string, count func() int, wanted int) {
		testenv.Eventually(t, func() error {
			if n := count(); n != wanted {
				return fmt.Errorf("%d connections are %s, not %d", n, what, wanted)
			}
			return nil
		})
	}
	expect("open", primary.OpenReads, 2)
	testenv.Exec(t, server.Root, "ALTER USER shop WITH MAX_USER_CONNECTIONS 1")
	testenv.Eventually(t, func() error {
		if n := primary.Connections(); n > 2 {
			return fmt.Errorf("it counts on %d connections", n)
		}
		return nil
	})
	testenv.Exec(t, server.Root, "ALTER USER shop WITH MAX_USER_CONNECTIONS 0")
	expect("counted on", primary.Connections, c.MySQL.Connections)
}
