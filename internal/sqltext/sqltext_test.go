package sqltext

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/models"
)

func TestOnlyParametersOutsideStringsAndCommentsAreReplaced(t *testing.T) {
	inert := []string{"a", "':x'", `'it''s :x'`, `'\':x'`, `":x"`, "`:x`", "/* :x */ a", "-- :x\na", "# :x\na", "@v := 1", "1--1"}
	rapid.Check(t, func(t *rapid.T) {
		var in, want, names []string
		for _, piece := range rapid.SliceOfN(rapid.SampledFrom(append(inert, ":id", ":é_2")), 1, 12).Draw(t, "pieces") {
			in = append(in, piece)
			want = append(want, piece)
			if piece[0] == ':' {
				want[len(want)-1] = "?"
				names = append(names, piece[1:])
			}
		}
		sql, found := Positional(strings.Join(in, " ") + rapid.SampledFrom([]string{"", ";", " ; -- done\n"}).Draw(t, "end"))
		require.Equal(t, strings.Join(want, " "), sql)
		require.Equal(t, names, found)
	})
}

func TestTokensJoinBackToAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("a1 '\"`\\/*!-#:\n;é"))).Draw(t, "text")
		joined := ""
		for _, piece := range tokens(text) {
			joined += piece
		}
		require.Equal(t, text, joined)
		ParseEffect("ALTER "+text, "")
	})
}

func TestWhatDDLRewrites(t *testing.T) {
	table := models.TableName{Schema: "shop", Name: "t"}
	for _, sql := range []string{
		"TRUNCATE t", "truncate table `shop`.`T`", "/* app */ ALTER TABLE t DROP PARTITION a", "RENAME TABLE a TO b, c TO t", "DROP TABLE IF EXISTS a, t",
		"ALTER TABLE a EXCHANGE PARTITION p WITH TABLE t", "ALTER TABLE a RENAME TO t", "ALTER TABLE t ADD INDEX (a), DROP b", "ALTER TABLE t ADD c INT, DROP b",
		"ALTER TABLE t CONVERT TO CHARACTER SET latin1", "ALTER TABLE t CHANGE a b POINT SRID 0", "DROP DATABASE shop", "CREATE OR REPLACE VIEW t AS SELECT 1",
		"ALTER ALGORITHM=UNDEFINED DEFINER=`user`@`%` VIEW t AS SELECT 1", "/*!40000 DROP TABLE t */", "ALTER IGNORE TABLE t ADD c INT UNIQUE",
		"ALTER IGNORE TABLE t ADD UNIQUE (a)", "SET STATEMENT a = 1 FOR TRUNCATE t", "ALTER TABLE t IMPORT TABLESPACE", "ALTER TABLE t ADD PRIMARY KEY (a)",
	} {
		require.True(t, ParseEffect(sql, "shop").Rewrites(table), sql)
	}
	for _, sql := range []string{
		"CREATE INDEX i ON t (a)", "DROP INDEX i ON t", "ALTER TABLE t ADD UNIQUE (a), ALGORITHM=INPLACE", "ALTER TABLE t COMMENT 'x'", "TRUNCATE other.t",
		"OPTIMIZE TABLE t", "GRANT SELECT ON t TO u", "CREATE USER t", "CREATE TABLE t (a INT)", "CREATE TABLE c LIKE t", "DROP DATABASE other",
		"CREATE DEFINER=`root`@`%` TRIGGER x AFTER INSERT ON t FOR EACH ROW DELETE FROM t", "SAVEPOINT `t`", "ALTER TABLE u CHANGE a b POINT SRID 0", "",
		"ALTER TABLE t ADD p POINT SRID 0, ADD INDEX (a), ALGORITHM = INSTANT", "/*!40000 ALTER TABLE `t` DISABLE KEYS */",
	} {
		require.False(t, ParseEffect(sql, "shop").Rewrites(table), sql)
	}
	require.False(t, ParseEffect("ALTER TABLE t CHANGE a b POINT SRID 0", "other").Rewrites(table))
	require.True(t, ParseEffect("ALTER TABLE `Shop`.t CHANGE a b POINT SRID 0", "other").Rewrites(table))
	require.True(t, ParseEffect("DROP TABLE shop_1.t_9", "").Rewrites(models.TableName{Schema: "shop_*", Name: "t_*"}))
}

func TestWhichStatementsWriteRowsAndWhichUnlinkTables(t *testing.T) {
	for sql, want := range map[string][2]bool{
		"UPDATE t SET a = 1": {true, false}, "SELECT `shop`.`f`()": {true, false}, "ANALYZE TABLE t": {false, false},
		"DROP TRIGGER x": {false, true}, "DROP FUNCTION f": {false, true}, "CREATE OR REPLACE VIEW v AS SELECT 1": {false, true}, "DROP TABLE t": {false, true},
		"ALTER TABLE t DROP FOREIGN KEY k": {false, true}, "RENAME TABLE a TO b": {false, true}, "ALTER DEFINER = `user`@`%` VIEW v AS SELECT 1": {false, true},
		"ALTER TABLE t ADD c INT": {false, false}, "TRUNCATE t": {false, false}, "DROP USER u": {false, false}, "CREATE TABLE t (a INT)": {false, false},
	} {
		e := ParseEffect(sql, "shop")
		require.Equal(t, want, [2]bool{e.Rows, e.Unlinks}, sql)
	}
}

func TestWhatAQueryReads(t *testing.T) {
	a := models.TableName{Schema: "shop", Name: "a"}
	b := models.TableName{Schema: "other", Name: "b"}
	q, err := ParseQuery("WITH c AS (SELECT x.v FROM a x) SELECT c.v, (SELECT w FROM other.b) FROM c UNION SELECT 1, 2", "shop", []models.TableName{a, b})
	require.NoError(t, err)
	require.ElementsMatch(t, []models.TableName{a, b}, q.Tables)
	require.Equal(t, []bool{true, false, true}, []bool{q.Reads(a, "V"), q.Reads(b, "v"), q.Reads(b, "w")})
	for _, sql := range []string{"SELECT 1; SELECT 2", "UPDATE a SET v = 1", "SELECT v FROM a FOR SHARE", "SELECT v INTO OUTFILE 'x' FROM a", "SELECT v INTO @x FROM a"} {
		_, err := ParseQuery(sql, "shop", nil)
		require.ErrorIs(t, err, ErrNotReadOnly, sql)
	}
}
