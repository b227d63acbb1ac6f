package mysql_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

func TestAWalkKeepsItsOrderWhenAnIndexIsAdded(t *testing.T) {
	db, primary, m := compile(t, `CREATE TABLE t (a INT, b INT, c INT, PRIMARY KEY (a, b)); INSERT INTO t VALUES (1, 1, 30), (1, 2, 20), (2, 1, 10)`,
		`{table: t, key: "t:{c}", strategy: invalidate}`)
	walk := mysql.WalkByRow()
	keys, err := primary.Next(t.Context(), m, walk, 2)
	require.NoError(t, err)

	testenv.Exec(t, db, "ALTER TABLE t ADD INDEX (c)")
	_, err = primary.Expect(t.Context(), models.Origin{Schema: time.Now().UnixNano()})
	require.NoError(t, err)
	rest, err := primary.Next(t.Context(), m, walk, 2)
	require.NoError(t, err)
	require.Equal(t, []string{"t:30", "t:20", "t:10"}, append(keys, rest...))
}
