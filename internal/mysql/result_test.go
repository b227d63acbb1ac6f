package mysql_test

import (
	"database/sql"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models/catalog"
)

const queryTimeout = 5 * time.Second

// compile starts a MySQL with a schema, and compiles one model on it.
func compile(t *testing.T, schema, model string) (*sql.DB, *mysql.Primary, *catalog.Model) {
	t.Helper()
	server := testenv.StartMySQL(t, testenv.UsualGTIDs())
	db := server.Database(t, "shop")
	testenv.Exec(t, db, schema)
	c, problems := config.Parse("unstale.yaml", fmt.Appendf(nil, `{mysql: {url: %q, query_timeout: %s}, redis: {url: "redis://127.0.0.1"}, models: {t: %s}}`,
		server.URL("shop"), queryTimeout, model), os.LookupEnv)
	require.Empty(t, problems)
	primary, err := mysql.Open(t.Context(), c.MySQL, c.Limits)
	require.NoError(t, err)
	t.Cleanup(func() { _ = primary.Close() })
	catalog := primary.Compile(t.Context(), c.Models, &problems)
	require.Empty(t, problems)
	return db, primary, catalog[0]
}

func TestAQueryThatMySQLCutShortGivesNoResult(t *testing.T) {
	db, primary, m := compile(t, "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)",
		`{table: t, key: "t:{id}", strategy: rebuild, query: "SELECT v FROM t WHERE id = :id AND SLEEP(v) = 0"}`)
	testenv.Exec(t, db, "UPDATE t SET v = 60")

	keys, _ := mysql.Parse(m, []string{"t:1"})
	err := primary.LoadQuery(testenv.LateTimer(t.Context(), time.Now().Add(queryTimeout)), m, keys[0], func(int, []byte, []byte) error { return nil })
	require.Error(t, err, "the key would become a tombstone")
	require.False(t, mysql.Permanent(err))
}
