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
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const queryTimeout = 5 * time.Second

// startShop starts a MySQL with the database shop.
func startShop(t *testing.T, schema string) (*testenv.MySQL, *sql.DB) {
	t.Helper()
	server := testenv.StartMySQL(t, testenv.UsualGTIDs())
	db := server.Database(t, "shop")
	testenv.Exec(t, db, schema)
	return server, db
}

// open connects to shop, with a config that has one model.
func open(t *testing.T, address string, queryTimeout time.Duration, model string) (*mysql.Primary, *config.Config) {
	t.Helper()
	c, problems := config.Parse("unstale.yaml", fmt.Appendf(nil, `{mysql: {url: %q, query_timeout: %s}, redis: {url: "redis://127.0.0.1"}, models: {t: %s}}`,
		testenv.MySQLURL(address, "shop"), queryTimeout, model), os.LookupEnv)
	require.Empty(t, problems)
	primary, err := mysql.Open(t.Context(), c.MySQL, c.Limits)
	require.NoError(t, err)
	t.Cleanup(func() { _ = primary.Close() })
	return primary, c
}

// compile starts a MySQL with a schema, and compiles one model on it.
func compile(t *testing.T, schema, model string) (*sql.DB, *mysql.Primary, *catalog.Model) {
	t.Helper()
	server, db := startShop(t, schema)
	primary, c := open(t, server.Address(), queryTimeout, model)
	var problems models.Problems
	catalog := primary.Compile(t.Context(), c.Models, &problems)
	require.Empty(t, problems)
	return db, primary, catalog[0]
}

func TestAQueryThatMySQLCutShortGivesNoResult(t *testing.T) {
	t.Parallel()
	db, primary, m := compile(t, sleepyTable, sleepyModel)
	testenv.Exec(t, db, "UPDATE t SET v = 60")

	err := load(testenv.LateTimer(t.Context(), time.Now().Add(queryTimeout)), primary, m)
	require.Error(t, err, "the key would become a tombstone")
	require.False(t, mysql.Permanent(err))
}
