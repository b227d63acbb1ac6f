package source_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/source"
	"github.com/unstale/unstale/internal/testenv"
)

func TestAQueryThatMySQLCutShortGivesNoResult(t *testing.T) {
	server := testenv.StartMySQL(t, testenv.UsualGTIDs())
	testenv.Exec(t, server.Database(t, "shop"), "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)")
	c, problems := config.Parse("unstale.yaml", fmt.Appendf(nil, `{mysql: {url: %q, query_timeout: 1s}, redis: {url: "redis://127.0.0.1"},
  models: {t: {table: t, key: "t:{id}", strategy: rebuild, query: "SELECT v FROM t WHERE id = :id AND SLEEP(v) = 0"}}}`, server.URL("shop")), os.LookupEnv)
	require.Empty(t, problems)
	src, err := source.Open(t.Context(), c.MySQL, c.Limits)
	require.NoError(t, err)
	t.Cleanup(func() { _ = src.Close() })
	catalog := src.Compile(t.Context(), c.Models, &problems)
	require.Empty(t, problems)
	testenv.Exec(t, server.Root, "UPDATE shop.t SET v = 5")

	keys, _ := source.Parse(catalog[0], []string{"t:1"})
	err = src.LoadQuery(testenv.LateTimer(t.Context(), time.Now().Add(time.Second)), catalog[0], keys[0], func(int, []byte, []byte) error { return nil })
	require.Error(t, err, "the key would become a tombstone")
	require.False(t, source.Permanent(err))
}
