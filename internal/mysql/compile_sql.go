package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// bindSQL tries the SQL that loads the model, and checks that it reads nothing unwatched.
func (c *compiler) bindSQL(ctx context.Context) {
	m := c.model
	q, field := &query{}, "query"
	switch {
	case !m.Fills():
		return
	case m.Query != "":
		q.sql, q.params = sqltext.Positional(m.Query)
		c.plan.query = q
	default:
		sel := rowSelection(m, m.Keys[0], m.Columns)
		field = "where"
		if m.IsCollection() {
			sel = memberSelection(m, m.Keys[0])
		}
		if m.Where == "" && m.Score != "" {
			field = "score"
		}
		sel.where = "FALSE"
		q.sql = sel.sql(m, c.tables[0])
	}
	for _, key := range m.Keys {
		if m.Query != "" && len(q.params) == 0 && len(key.Columns) > 0 {
			c.refuse(field, "has no parameter, so every key would get the same value; use :%s in it, outside quotes", key.Columns[0].Name)
			return
		}
		for _, name := range q.params {
			if columnIndex(key.Columns, name) < 0 {
				c.refuse(field, "the key %q does not give :%s; %s", key.Source, name, models.Unknown("parameter", name, keys.Names(key.Columns)))
				return
			}
		}
	}
	parsed, err := sqltext.ParseQuery(q.sql, c.primary.Endpoint.Database, c.all)
	if err != nil {
		c.refuse(field, "%v", err)
		return
	}
	m.WouldRead = parsed.WouldRead
	// A derived table keeps no order, and an aggregate is too slow to share a timeout.
	q.mayUnite = m.MinInterval == 0 && (m.Rows != "many" || !parsed.Ordered)
	if m.Query == "" {
		c.probeTable(ctx, field, q)
	} else if columns, ok := c.probe(ctx, field, q, m.Keys[0]); ok {
		if m.VersionColumn != "" && (m.Rows == "many" || columnIndex(columns, m.VersionColumn) < 0) {
			c.refuse("version_column", "must be a column of the query's one row, which has %v", keys.Names(columns))
		}
	}
	if !c.problems.Fatal() {
		c.checkReads(ctx, field, parsed)
	}
}

var clockFunctions = []string{
	"now", "curdate", "curtime", "current_date", "current_time", "current_timestamp", "sysdate", "utc_date", "utc_time", "utc_timestamp", "rand",
}

// checkReads refuses whatever could change the result of q without dirtying its key.
func (c *compiler) checkReads(ctx context.Context, field string, q *sqltext.Query) {
	m := c.model
	read := map[models.TableName]bool{}
	for _, name := range q.Tables {
		if found, _ := c.primary.Tables(ctx, name); len(found) > 0 {
			read[found[0]] = true
		} else if name.Name != "" {
			c.refuse(field, "reads %s, whose changes cannot be watched; remove it", name)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(read), func(a, b models.TableName) int { return strings.Compare(a.String(), b.String()) }) {
		table, err := c.primary.Table(ctx, name)
		switch {
		case err != nil:
			c.refuse(field, "%v", err)
		case table.View == nil:
			c.checkWatched(field, q, table)
		case *table.View == "":
			c.refuse(field, "reads the view %s, whose definition is hidden; run %s", name, c.primary.Grant(ctx, "SHOW VIEW", quoteTable(name)))
		case !slices.Contains(m.Views, name):
			m.Views = append(m.Views, name)
			if view, err := sqltext.ParseQuery(*table.View, name.Schema, c.all); err != nil {
				c.refuse(field, "the view %s: %v", name, err)
			} else {
				c.checkReads(ctx, field, view)
			}
		}
	}
	stored, err := c.primary.texts(ctx, `SELECT LOWER(routine_name) FROM information_schema.routines
		WHERE routine_type = 'FUNCTION' AND sql_data_access <> 'NO SQL' AND routine_schema <> 'sys'`)
	if err != nil {
		c.refuse(field, "%v", err)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(q.Functions))) {
		if slices.ContainsFunc(stored, func(row []string) bool { return row[0] == name }) {
			c.refuse(field, "calls the stored function %s, which may read any table; write out its SQL here, or declare it NO SQL if it reads none", name)
		} else if slices.Contains(clockFunctions, name) {
			c.problems.Warn(m.Path(field), "calls %s, so its result changes without a commit, and only the ttl bounds that; keep the ttl short", strings.ToUpper(name))
		}
	}
}

func (c *compiler) checkWatched(field string, q *sqltext.Query, table *catalog.Table) {
	var watched, everyColumn bool
	var covered []string
	changedField := ""
	apart := c.hasOwnID(table) && !q.Ties(table.TableName, table.PrimaryKey()[0])
	for i, trigger := range c.model.Triggers {
		if !trigger.Table.Matches(table.TableName) {
			continue
		}
		if apart && trigger.Lookup == "" {
			c.refuse(fmt.Sprintf("watch.%d.table", i-1), "%s", c.ownIDAdvice(table))
		}
		watched = true
		everyColumn = everyColumn || len(trigger.Changed) == 0
		covered = append(covered, trigger.Changed...)
		for _, t := range append(slices.Clone(trigger.Keys), trigger.Member) {
			if t != nil {
				covered = append(covered, keys.Names(t.Columns)...)
			}
		}
		changedField = "changed"
		if i > 0 {
			changedField = fmt.Sprintf("watch.%d.changed", i-1)
		}
	}
	if !watched {
		entry := "{table: " + strings.TrimPrefix(table.String(), c.primary.Endpoint.Database+".")
		if apart || sameColumns(c.model.Keys[0], table.Columns) != nil {
			entry += fmt.Sprintf(`, lookup: "SELECT %s FROM … WHERE … = :%s"`, strings.Join(keys.Names(c.model.Keys[0].Columns), ", "), table.Columns[0].Name)
		}
		c.refuse(field, "reads %s, which is not watched; add under watch: - %s}", table, entry)
		return
	}
	for _, column := range table.Columns {
		if !everyColumn && q.Reads(table.TableName, column.Name) && !slices.ContainsFunc(covered, func(name string) bool { return strings.EqualFold(name, column.Name) }) {
			c.refuse(changedField, "leaves out %s, which the model reads; add it", column.Name)
		}
	}
}
