package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTablePatternsSpanDatabasesAndLaterTables(t *testing.T) {
	t.Parallel()
	w := prepare(t, "CREATE TABLE t_0 (id INT PRIMARY KEY, v INT)", `{t: {table: "$DB_*.t_*", key: "t:{id}", strategy: upsert}}`)
	for _, shard := range []string{"_a", "_b"} {
		w.exec(fmt.Sprintf("CREATE DATABASE %s; GRANT SELECT ON %[1]s.* TO %s", w.name+shard, w.name))
	}
	in := func(statement string) string { return strings.ReplaceAll(statement, "$DB", w.name) }
	w.exec(in("CREATE TABLE $DB_a.t_0 LIKE t_0"))
	w.Start()
	w.commit(in("INSERT INTO t_0 VALUES (9, 9); INSERT INTO $DB_a.t_0 VALUES (1, 1)"))
	w.commit(in("CREATE TABLE $DB_b.t_7 LIKE t_0; INSERT INTO $DB_b.t_7 VALUES (2, 2)"))
	w.requireData("t:2", row(2, 2))
	w.requireData("t:9", absent)
	w.commit(in("BEGIN; DELETE FROM $DB_a.t_0; INSERT INTO $DB_b.t_7 VALUES (1, 5); COMMIT"))
	w.requireData("t:1", row(1, 5))

	w.exec(in("INSERT INTO $DB_a.t_0 VALUES (3, 3)"))
	w.Sync()
	w.Job("/v1/purges", `{"model":"t"}`)
	require.Equal(t, 3, w.Job("/v1/backfills", `{"model":"t"}`).Progress.Published)
	w.commit(in("DROP DATABASE $DB_b"))
	require.Equal(t, []string{"t:3"}, w.present("t:1", "t:2", "t:3"))
}

func TestAChangedModelClearsValuesOfTheOldShape(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, `
  t: {table: t, key: "t:{id}", strategy: upsert}
  gone: {table: t, key: "gone:{v}", strategy: set, member: "{id}"}
  moved: {table: t, key: "old:{id}", strategy: upsert}
  same: {table: t, key: "same:{id}", strategy: upsert}`)
	w.commit("INSERT INTO t VALUES (1, 1)")
	untouched := w.entry("same:1")
	w.reconfigure("models", `
  t: {table: t, key: "t:{id}", strategy: upsert, columns: [v]}
  moved: {table: t, key: "new:{id}", strategy: upsert}
  same: {table: t, key: "same:{id}", strategy: upsert, ttl: 1h}`)
	w.Sync()
	w.requireData("t:1", `{"v":1}`)
	require.Empty(t, w.present("gone:1", "old:1"))
	require.Equal(t, untouched, w.entry("same:1"))
	require.Zero(t, w.Metric(`unstale_sweeps_total{model="same"}`))
}

func TestARenamedModelIsStillSwept(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.unlogged("UPDATE t SET v = 2") // as if the old name had a sweep pending
	w.reconfigure("models", `{renamed: {table: t, key: "t:{id}", strategy: upsert}}`)
	w.Sync()
	w.requireData("t:1", row(1, 2))
}

func TestKeysBehindOnesThatAlwaysTimeOutDoNotStayStale(t *testing.T) {
	t.Parallel()
	w := prepare(t, plainTable+"; INSERT INTO t SELECT i, 0 FROM "+numbers(40),
		`{t: {table: t, key: "t:{id}", strategy: rebuild, query: "SELECT v FROM t WHERE id = :id AND SLEEP(v) = 0"}}`)
	w.sections["mysql"] = fmt.Sprintf("{url: %q, query_timeout: 4s}", w.mysql.URL(w.name))
	w.Configure(w.config())
	w.Start()
	w.commit("INSERT INTO t VALUES (41, 0)")
	w.requireData("t:41", `{"v":0}`)
	w.exec("UPDATE t SET v = 60")
	w.eventually(func() error { return equal("the last key's data", "(absent)", w.data("t:41")) })
}

func TestALookupThatKeepsFailingLeavesItsModelStuck(t *testing.T) {
	t.Parallel()
	w := prepare(t, plainTable+"; CREATE TABLE u LIKE t; INSERT INTO t VALUES (1, 60)",
		`{t: {table: t, key: "t:{v}", strategy: invalidate, watch: {table: u, lookup: "SELECT v FROM t WHERE id = :id AND SLEEP(v) = 0"}}}`)
	w.sections["mysql"] = fmt.Sprintf("{url: %q, query_timeout: 4s}", w.mysql.URL(w.name))
	w.Configure(w.config())
	w.Start()
	w.exec("INSERT INTO u VALUES (1, 1)")
	w.awaitStuck("t", "look up the keys of t")
	for range 3 {
		w.awaitBlocked() // MySQL answers the sync's own question, which must not clear the problem
		require.False(t, w.model("t").Healthy)
	}
	w.exec("UPDATE t SET v = 0")
	w.Sync()
}

func TestUnsafeModelsAreRefusedWithTheirLineAndTheMend(t *testing.T) {
	t.Parallel()
	cases := [][2]string{
		{`key: "a:{id}", strategy: rebuild, query: "SELECT name FROM item JOIN maker ON maker.id = maker_id WHERE item.id = :id"`, `maker, which is not watched; add under watch: - {table: maker, lookup: "SELECT id FROM`},
		{`key: "t:{id}", strategy: rebuild, query: "SELECT name FROM item JOIN maker ON maker.id = maker_id WHERE item.id = :id", watch: {table: maker}`, "would dirty the key with its own id"},
		{`key: "u:{id}", strategy: rebuild, query: "SELECT name FROM item JOIN maker ON maker.id = item.id WHERE item.id = :id"`, `add under watch: - {table: maker}`},
		{`key: "v:{tag}", strategy: rebuild, query: "SELECT id FROM item WHERE tag = ':tag'"`, "has no parameter"},
		{`key: "w:{grp}", strategy: set, member: id`, "names no column"},
		{`key: "b:{grp}", strategy: rebuild, query: "SELECT COUNT(*) n FROM named WHERE grp = :grp"`, `{table: maker, lookup: "SELECT grp FROM`},
		{`key: "c:{id}", strategy: upsert, where: "maker_id IN (SELECT id FROM maker)"`, "maker, which is not watched"},
		{`key: "d:{id}", strategy: rebuild, query: "DELETE FROM item WHERE id = :id"`, "must be one SELECT"},
		{`key: "e:{id}", strategy: rebuild, query: "SELECT 1 FROM item WHERE id = :id FOR UPDATE"`, "must be one SELECT"},
		{`key: "f:{id}", strategy: rebuild, query: "SELECT 1 FROM item WHERE grp = :grp"`, `does not give :grp`},
		{`key: "g:{id}", strategy: rebuild, query: "SELECT item.scor FROM item WHERE id = :id"`, `unknown column "scor"; did you mean "score"?`},
		{`key: "h:{grp}", strategy: upsert`, "several rows of"},
		{`key: "i:{id}", strategy: upsert, changed: [score]`, "leaves out grp"},
		{`key: "j:{*}", strategy: set, member: "{id}"`, "use strategy: invalidate"},
		{`key: "k:{tag|md5}", strategy: set, member: "{id}"`, "after md5"},
		{`key: "l:{grp}", strategy: sorted_set, member: "{id}", score: tag`, "not a number or a time"},
		{`key: "m:{grp}", strategy: invalidate, watch: {table: maker}`, "has no column grp; add a lookup"},
		{`key: "n:{grp}", strategy: invalidate, watch: {table: maker, lookup: "SELECT id FROM item WHERE maker_id = :id"}`, "has no column grp; select it"},
		{`key: "o:{grp}{id}", strategy: upsert`, "two rows could share this key"},
		{`key: "p:{id|upper}", strategy: invalidate`, `unknown filter "upper"`},
		{`key: "{tag}", strategy: invalidate`, "fits every key"},
		{`key: "q:{id}", strategy: rebuild, query: "SELECT total(:id) AS n FROM item"`, "stored function total"},
		{`key: "r:{id}", strategy: rebuild, query: "SELECT j.n FROM item, maker, JSON_TABLE('[1]', '$[*]' COLUMNS (n INT PATH '$')) j WHERE item.id = :id"`, "maker, which is not watched"},
		{`key: ["s:{id}:x", "s:{tag}"], strategy: set, member: "{id}"`, "can name the same key"},
	}
	specs := ""
	for i, c := range cases {
		specs += fmt.Sprintf("\n  m%d: {table: item, %s}", i, c[0])
	}
	w := prepare(t, shopSchema+`; CREATE VIEW named AS SELECT grp, name FROM item JOIN maker ON maker.id = maker_id;
		CREATE FUNCTION total(a INT) RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM maker)`, specs)
	w.exec("GRANT EXECUTE ON * TO " + w.name)
	output, code := w.cli("doctor")
	require.Equal(t, 1, code)
	for i, c := range cases {
		require.Regexp(t, fmt.Sprintf(`error: unstale.yaml:%d: models.m%d\..*%s`, 6+i, i, regexp.QuoteMeta(c[1])), output)
	}
}
