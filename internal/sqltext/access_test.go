package sqltext

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/models"
)

// summary spells an access as "+inserted =written ?read called()", without the default schema.
func summary(a Access) string {
	var words []string
	for i, tables := range [][]models.TableName{a.Inserts, a.Writes, a.Reads} {
		for _, table := range tables {
			words = append(words, "+=?"[i:i+1]+strings.TrimPrefix(table.String(), "shop."))
		}
	}
	for _, call := range a.Calls {
		words = append(words, strings.TrimPrefix(call.Routine.String(), "shop.")+"()")
	}
	if a.Unclear {
		words = append(words, "unclear")
	}
	return strings.Join(words, " ")
}

func TestWhatAStatementNames(t *testing.T) {
	for _, c := range [][2]string{
		{"INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1) ON DUPLICATE KEY UPDATE value = 1", "+mysql.rds_heartbeat2 =mysql.rds_heartbeat2 values()"},
		{"INSERT LOW_PRIORITY IGNORE a SET x = REPLACE(y, 'update t', ''), z = 1", "+a"},
		{"REPLACE INTO `o``x`.a (x) SELECT x FROM b, c AS d WHERE 1", "=o`x.a ?b ?c"},
		{"INSERT INTO a TABLE b", "+a ?b"},
		{"UPDATE a, b x LEFT JOIN c USING (id) SET a.set = (SELECT MAX(v) FROM d), y = 2", "=a =b =c ?d USING() MAX()"},
		{"UPDATE (a JOIN b), (SELECT 1 FROM c) q SET v = TRIM('x' FROM v)", "=a =b ?c TRIM()"},
		{"UPDATE a USE INDEX FOR ORDER BY (i), b SET v = 1", "=a =b BY()"},
		{"DELETE QUICK a.*, b FROM a JOIN b WHERE other.f(1)", "=a =b other.f()"},
		{"DELETE FROM a USING a, b", "=a =a =b"},
		{"SELECT `shop`.`f`(1)", "f()"},
		{"SET STATEMENT max_statement_time = 1 FOR UPDATE a SET v = 1", "=a"},
		{"LOAD DATA LOCAL INFILE 'x' IGNORE INTO TABLE `a` FIELDS TERMINATED BY ',' SET v = 1", "=a"},
		{"/*!50000 UPDATE a */ /* UPDATE b */ SET v = 1 /*M!100000 + f() */", "=a f()"},
		{"CREATE TRIGGER x AFTER UPDATE ON a FOR EACH ROW BEGIN SELECT v INTO w, z FROM b FOR UPDATE; IF w THEN DELETE FROM c; END IF; CALL p; END", "=c ?b p()"},
		{"UPDATE a SET v = '\x81\\', w = f()", "unclear"},
	} {
		require.Equal(t, c[1], summary(ReadAccess(c[0], "shop", false)), c[0])
	}
	require.Equal(t, "=a f()", summary(ReadAccess(`UPDATE a SET v = '\', w = f('')`, "shop", true)))
}

// A statementMaker draws statements, and notes what they use.
type statementMaker struct {
	*rapid.T
	changed, read, called []string
}

func (m *statementMaker) oneOf(choices ...string) string {
	return rapid.SampledFrom(choices).Draw(m.T, "choice")
}

func (m *statementMaker) name(into *[]string) string {
	name := fmt.Sprint("n", len(m.changed)+len(m.read)+len(m.called))
	*into = append(*into, name)
	return m.oneOf("", "shop.", "`shop` . ") + fmt.Sprintf(m.oneOf("%s", "`%s`"), name)
}

func (m *statementMaker) expression(depth int) string {
	switch kind := m.oneOf("plain", "call", "subquery"); {
	case depth == 0 || kind == "plain":
		return m.oneOf("1", "x.order", "@from", `'it''s ; ('`, `'\' FROM'`, "/* ) */ v", "EXTRACT(DAY FROM v)", "INSERT(v, 1, 1, '')")
	case kind == "call":
		return m.name(&m.called) + m.oneOf("", " ") + "(" + m.expression(depth-1) + ", 2)"
	default:
		return "(" + m.query(depth-1) + ")"
	}
}

func (m *statementMaker) query(depth int) string {
	return "SELECT " + m.expression(depth) + ", 1 FROM " + m.tables(&m.read, depth) + m.oneOf("", " WHERE a GROUP BY b, c", " FOR UPDATE", " LIMIT 1, 2")
}

func (m *statementMaker) tables(into *[]string, depth int) string {
	switch kind := m.oneOf("one", "list", "join", "nested", "derived"); {
	case depth == 0 || kind == "one":
		return m.name(into) + m.oneOf("", " x", " AS x", " PARTITION (p, q)", " FORCE INDEX FOR JOIN (i)", " USE INDEX FOR GROUP BY (i)")
	case kind == "list":
		return m.tables(into, depth-1) + ", " + m.tables(into, depth-1)
	case kind == "join":
		return m.tables(into, depth-1) + m.oneOf(" JOIN ", " left outer join ", " STRAIGHT_JOIN ") + m.tables(into, depth-1) + " ON " + m.expression(depth-1)
	case kind == "nested":
		return "(" + m.tables(into, depth-1) + ")"
	default:
		return "(" + m.query(depth-1) + ") d"
	}
}

func (m *statementMaker) statement() string {
	switch m.oneOf("insert", "update", "delete") {
	case "insert":
		return m.oneOf("INSERT INTO ", "insert ignore ", "REPLACE ") + m.name(&m.changed) + m.oneOf(" ", " (a, b) ") + m.query(2)
	case "update":
		return "UPDATE " + m.tables(&m.changed, 3) + " SET a = " + m.expression(2) + ", b = 1"
	default:
		return m.oneOf("DELETE FROM ", "DELETE x FROM ") + m.tables(&m.changed, 3) + " WHERE " + m.expression(2)
	}
}

func TestEveryTableAndCallOfRandomStatementsIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &statementMaker{T: t}
		sql := m.statement() + "; IF 1 THEN " + m.statement()
		access := ReadAccess(sql, "shop", false)
		names := func(tables []models.TableName) (names []string) {
			for _, table := range tables {
				names = append(names, strings.TrimPrefix(table.String(), "shop."))
			}
			return names
		}
		require.False(t, access.Unclear, sql)
		require.ElementsMatch(t, m.changed, names(slices.Concat(access.Inserts, access.Writes)), sql)
		require.ElementsMatch(t, m.read, names(access.Reads), sql)
		for _, name := range m.called {
			require.True(t, slices.ContainsFunc(access.Calls, func(c Call) bool { return c.Routine.String() == "shop."+name }), sql)
		}
	})
}

func TestAnyWordsCanBeRead(t *testing.T) {
	words := strings.Fields("ALTER TABLE t ADD MODIFY CHANGE COLUMN IF NOT EXISTS ( ) , . ; ` \" ' INSERT UPDATE DELETE FROM JOIN USING SELECT CALL KEY INT")
	rapid.Check(t, func(t *rapid.T) {
		sql := strings.Join(rapid.SliceOf(rapid.SampledFrom(words)).Draw(t, "words"), " ")
		require.NotPanics(t, func() {
			ReadAccess(sql, "shop", false)
			for _, change := range ParseEffect("ALTER TABLE t "+sql, "shop").Columns {
				CompareColumns("INT", change.Definition, "")
			}
		})
	})
}
