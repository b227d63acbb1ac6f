package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// The table and model that most tests need.
const (
	plainTable = "CREATE TABLE t (id INT PRIMARY KEY, v INT)"
	plainModel = `{t: {table: t, key: "t:{id}", strategy: upsert}}`
	// bothModels adds the application's own keys.
	bothModels = `{t: {table: t, key: "t:{id}", strategy: upsert}, app: {table: t, key: "app:{id}", strategy: invalidate}}`
)

func row(id, v int) string { return fmt.Sprintf(`{"id":%d,"v":%d}`, id, v) }

func (w *world) exec(query string, args ...any) {
	w.t.Helper()
	testenv.Exec(w.t, w.db, query, args...)
}

// session runs statements on a connection that is then closed, with whatever they have set on it.
func (w *world) session(query string) {
	w.t.Helper()
	db := w.mysql.Open(w.t, w.name)
	testenv.Exec(w.t, db, query)
	require.NoError(w.t, db.Close())
}

// unlogged changes rows behind unstale's back.
func (w *world) unlogged(query string) {
	w.t.Helper()
	w.session("SET sql_log_bin = 0; " + query)
}

// commit runs statements, and waits until the cache reflects them.
func (w *world) commit(query string, args ...any) {
	w.t.Helper()
	w.exec(query, args...)
	w.Sync()
}

func (w *world) rows(query string, args ...any) [][]string {
	w.t.Helper()
	return testenv.Rows(w.t, w.db, query, args...)
}

// counter reads one of MySQL's status variables.
func (w *world) counter(name string) int {
	w.t.Helper()
	n, err := strconv.Atoi(w.rows("SHOW GLOBAL STATUS LIKE '" + name + "'")[0][1])
	require.NoError(w.t, err)
	return n
}

// queriesIn counts the queries on the world's database that are in a state, such as "User sleep".
// information_schema.processlist would fail whenever another test's statement holds an emoji.
func (w *world) queriesIn(state string) int {
	w.t.Helper()
	const dbColumn, stateColumn = 3, 6
	return len(slices.DeleteFunc(w.rows("SHOW PROCESSLIST"), func(r []string) bool { return r[dbColumn] != w.name || r[stateColumn] != state }))
}

// numbers is SQL for a table n(i) of 1 to count.
func numbers(count int) string {
	var digits []string
	sum := "1"
	for place := 1; place < count; place *= 10 {
		digits = append(digits, fmt.Sprintf("(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) d%d", place))
		sum += fmt.Sprintf(" + %d * d%[1]d.d", place)
	}
	return fmt.Sprintf("(SELECT %s AS i FROM %s HAVING i <= %d) n", sum, strings.Join(digits, ", "), count)
}

// purgeLog leaves MySQL only the binlog file that it is writing. It keeps a file for as long as the
// thread of a reader that has gone lingers.
func (w *world) purgeLog() {
	w.t.Helper()
	w.eventually(func() error {
		w.exec("PURGE BINARY LOGS TO ?", strings.Split(w.mysql.End(w.t), ":")[0])
		return equal("the count of files", 1, len(w.rows("SHOW BINARY LOGS")))
	})
}
