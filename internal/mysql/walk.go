package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Walk is a place in a pass over every key that a model's rows name. The zero Walk is the start.
type Walk struct {
	Template int      `json:"template,omitempty"`
	Table    string   `json:"table,omitempty"`
	Order    []int    `json:"order,omitempty"` // the template's columns, as an index has them
	After    [][]byte `json:"after,omitempty"`
	Done     bool     `json:"done,omitempty"`
	// byRow goes by the primary key where no index has the key's columns, so that no page sorts the
	// whole table. A key then comes once for each of its rows.
	byRow bool
	// by is the template that Order refers to, if not the key's. It stays for the whole of a table,
	// whatever indexes that gains.
	by *keys.Template
}

// Next returns up to limit more keys in the order of their columns, and moves on. It takes no
// locks. A key can come twice.
func (s *Primary) Next(ctx context.Context, m *catalog.Model, w *Walk, limit int) ([]string, error) {
	names, err := s.tablesOf(ctx, m)
	if err != nil {
		return nil, err
	}
	names = slices.SortedFunc(slices.Values(names), func(a, b models.TableName) int { return strings.Compare(a.String(), b.String()) })
	at := slices.IndexFunc(names, func(t models.TableName) bool { return t.String() >= w.Table })
	w.Done = w.Template >= len(m.Keys)
	if w.Done {
		return nil, nil
	}
	if at < 0 {
		*w = Walk{Template: w.Template + 1, Done: w.Template+1 == len(m.Keys), byRow: w.byRow}
		return nil, nil
	}
	table, err := s.Table(ctx, names[at])
	if err != nil {
		return nil, err
	}
	t := m.Keys[w.Template]
	if w.Table != table.String() {
		*w = Walk{Template: w.Template, Table: table.String(), byRow: w.byRow}
		if w.byRow && !findable(table, t) {
			w.by = primaryTemplate(table)
		}
		w.Order = indexOrder(table, cmp.Or(w.by, t))
	}
	query, args := w.query(m, table, t)
	var keys []string
	var key []byte
	after := make([][]byte, len(w.Order))
	err = s.each(ctx, query+" LIMIT "+strconv.Itoa(limit), args, func(r *result) error {
		for i := range after {
			after[i] = append(after[i][:0], r.values[i].Text...)
		}
		key, _ = t.Append(key[:0], r.last(len(t.Columns)))
		keys = append(keys, string(key))
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.After = after
	if len(keys) < limit || len(t.Columns) == 0 {
		*w = Walk{Template: w.Template, Table: w.Table + "\x01", byRow: w.byRow} // sorts before any later table
	}
	return slices.Compact(keys), nil
}

// findable reports whether an index leads to just the rows of a key.
func findable(table *catalog.Table, t *keys.Template) bool {
	return table.IdentifiedBy(t) || len(indexedColumns(table, t)) == len(t.Columns)
}

// primaryTemplate returns a template of a table's primary key, or nil if it has none that can be in one.
func primaryTemplate(table *catalog.Table) *keys.Template {
	t, err := keys.NewTemplate("row:{"+strings.Join(table.PrimaryKey(), "}:{")+"}", false, table.Column)
	if err != nil {
		return nil
	}
	return t
}

// indexedColumns returns the most of a template's columns that some index starts with, in its order.
func indexedColumns(table *catalog.Table, t *keys.Template) (order []int) {
	for _, index := range table.Indexes {
		var leading []int
		for _, name := range index.Columns {
			i := columnIndex(t.Columns, name)
			if i < 0 {
				break
			}
			leading = append(leading, i)
		}
		if len(leading) > len(order) {
			order = leading
		}
	}
	return order
}

func indexOrder(table *catalog.Table, t *keys.Template) []int {
	order := indexedColumns(table, t)
	for i := range t.Columns {
		if !slices.Contains(order, i) {
			order = append(order, i)
		}
	}
	return order
}

// query selects the next values of t.
func (w *Walk) query(m *catalog.Model, table *catalog.Table, t *keys.Template) (string, []any) {
	by := cmp.Or(w.by, t)
	expressions := keyExpressions(by)
	var sel selection
	var order, beyond []string
	var equalArgs []any
	present, equal := "TRUE", ""
	for _, expression := range keyExpressions(t) {
		present += " AND " + expression + " IS NOT NULL"
	}
	for i, c := range w.Order {
		expression := expressions[c]
		kind := by.Columns[c].Kind
		place := expressions[c]
		if len(by.Columns[c].Labels) > 0 { // an ENUM sorts by its number, and compares so only with a number
			kind = keys.Integer
			place = "CAST(" + expression + " AS UNSIGNED)"
		}
		sel.columns = append(sel.columns, place)
		order = append(order, expression)
		if w.After != nil {
			equalArgs = append(equalArgs, argument(kind, keys.Value{Text: w.After[i]}))
			beyond = append(beyond, equal+expression+" > ?")
			sel.args = append(sel.args, equalArgs...)
			equal += expression + " = ? AND "
		}
	}
	sel.where = present
	if len(beyond) > 0 {
		sel.where += " AND (" + strings.Join(beyond, " OR ") + ")"
	}
	if len(order) == 0 {
		return selection{columns: []string{"DISTINCT 1"}, where: present}.sql(m, table), nil
	}
	sel.columns = append(sel.columns, keyExpressions(t)...)
	if !table.IdentifiedBy(by) {
		sel.columns[0] = "DISTINCT " + sel.columns[0]
	}
	return sel.sql(m, table) + " ORDER BY " + strings.Join(order, ", "), sel.args
}

// Estimate is about how many rows a model's tables have.
func (s *Primary) Estimate(ctx context.Context, m *catalog.Model) (int, error) {
	names, err := s.tablesOf(ctx, m)
	if err != nil {
		return 0, err
	}
	total := 0
	for _, name := range names {
		rows, err := s.texts(ctx, "SELECT table_rows FROM information_schema.tables WHERE table_schema = ? AND table_name = ?", name.Schema, name.Name)
		if err != nil {
			return 0, fmt.Errorf("estimate the rows of %s: %w", name, err)
		}
		for _, row := range rows {
			n, _ := strconv.Atoi(row[0])
			total += n
		}
	}
	return total, nil
}

// CountRows counts the rows behind keys.
func (s *Primary) CountRows(ctx context.Context, m *catalog.Model, parsed Keys) (total int64, err error) {
	sel := selection{columns: []string{"COUNT(*)"}, unchecked: true}
	sel.where, sel.args = condition(parsed.Values, parsed.Template)
	err = s.selectRows(ctx, m, sel, func(r *result) error {
		count, _ := argument(keys.Integer, r.values[0]).(int64)
		total += count
		return nil
	})
	return total, err
}
