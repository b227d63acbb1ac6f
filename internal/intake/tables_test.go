package intake

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/refresh/refreshtest"
	"github.com/unstale/unstale/models"
)

func TestMain(m *testing.M) { refreshtest.Main(m) }

func TestWorkOnOneTableLeavesWhatIsKnownOfAnother(t *testing.T) {
	e := refreshtest.Start(t, refreshtest.Tables+"CREATE TABLE shard_1 LIKE a", `
  a: {table: a, key: "a:{id}", strategy: upsert}
  b: {table: b, key: "b:{id}", strategy: upsert, columns: [v]}
  shards: {table: "shard_*", key: "shards:{id}", strategy: upsert}`)
	in := &Intake{Catalog: e.Catalog, MySQL: e.MySQL}
	tableNamed := func(name string) *table {
		found, err := in.table(t.Context(), models.ParseTableName(name, e.MySQL.Endpoint.Database))
		require.NoError(t, err)
		return found
	}
	a := tableNamed("a")
	require.Len(t, tableNamed("b").Columns, 2)

	require.Nil(t, tableNamed("shard_2"))
	e.Exec("CREATE TABLE shard_2 LIKE a")
	require.NotNil(t, tableNamed("shard_2"))
	require.Same(t, a, tableNamed("a"), "after a signal for a missing table")

	e.Exec("ALTER TABLE b DROP v")
	outcome, err := e.Fill(t.Context(), e.Batch("b:1"))
	require.NoError(t, err)
	require.Equal(t, 1, outcome.DeadLetters)
	require.Len(t, tableNamed("b").Columns, 1)
	require.Same(t, a, tableNamed("a"), "after a load of a broken model")

	e.Exec("DROP TABLE b")
	e.MySQL.ForgetTablesOf(e.Catalog.Named("b"))
	require.Nil(t, tableNamed("b"))
	require.Same(t, a, tableNamed("a"))

	e.MySQL.Forget()
	require.NotSame(t, a, tableNamed("a"))
}
