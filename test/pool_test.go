package test

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

func TestRefreshesGoOnWhileMySQLHasNoConnectionToSpare(t *testing.T) {
	t.Parallel()
	const models = `
  t: {table: t, key: "t:{id}", strategy: upsert}
  a: {table: t, key: "a:{id}", strategy: rebuild, query: "SELECT id, v FROM t WHERE id = :id AND SLEEP(0.05) = 0"}
  b: {table: t, key: "b:{id}", strategy: rebuild, query: "SELECT id, v FROM t WHERE id = :id AND SLEEP(0.05) = 0"}`
	w := start(t, plainTable, models, ownMySQL(testenv.UsualGTIDs()), func(w *world) {
		state := w.name + "_state"
		w.mysql.Database(t, state)
		testenv.Exec(t, w.mysql.Root, fmt.Sprintf("GRANT CREATE, ALTER, INDEX, INSERT, UPDATE, DELETE ON %s.* TO %[1]s", state))
		w.sections["state"] = fmt.Sprintf("{url: %q}", w.mysql.URL(state))
	})
	var taken []*sql.Conn
	for range 12 {
		conn, err := w.db.Conn(ctx)
		require.NoError(t, err)
		defer func() { _ = conn.Close() }()
		taken = append(taken, conn)
	}
	exec := func(statement string) {
		_, err := taken[0].ExecContext(ctx, statement)
		require.NoError(t, err)
	}
	exec("INSERT INTO t VALUES (1, 0)")

	// The limit is below the number in use, so a connection that unstale closes is lost to it. A pause
	// of the machine can cost it one by a timeout, and the round is then tried again.
	v := 0
	testenv.Within(t, 90*time.Second, func() error {
		exec("SET GLOBAL max_connections = 1000")
		w.Sync()
		exec("SET GLOBAL max_connections = 10")
		for began := time.Now(); time.Since(began) < 10*time.Second; { // two probes of the primary's address
			v++
			exec(fmt.Sprint("UPDATE t SET v = ", v))
			fresh := func() bool {
				return w.data("t:1") == row(1, v) && w.data("a:1") == row(1, v) && w.data("b:1") == row(1, v)
			}
			for updated := time.Now(); !fresh(); time.Sleep(10 * time.Millisecond) {
				if time.Since(updated) > 10*time.Second {
					return fmt.Errorf("update %d has not reached the cache", v)
				}
			}
		}
		return nil
	})
	exec("SET GLOBAL max_connections = 1000")
}
