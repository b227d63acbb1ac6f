package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Keys are keys of one template, each with the values that it parsed to.
type Keys struct {
	Template *keys.Template
	Names    []string
	Values   [][]keys.Value
}

// Parse sorts keys by the model's templates. Those that fit none are strays.
func Parse(m *catalog.Model, names []string) (groups []Keys, strays []string) {
	for _, key := range names {
		t, values, ok := m.Template(key)
		if !ok {
			strays = append(strays, key)
			continue
		}
		i := slices.IndexFunc(groups, func(g Keys) bool { return g.Template == t })
		if i < 0 {
			i = len(groups)
			groups = append(groups, Keys{t, make([]string, 0, len(names)), make([][]keys.Value, 0, len(names))})
		}
		groups[i].Names = append(groups[i].Names, key)
		groups[i].Values = append(groups[i].Values, values)
	}
	return groups, strays
}

// Where returns those keys whose index passes the test.
func (k Keys) Where(keep func(int) bool) Keys {
	kept := Keys{k.Template, make([]string, 0, len(k.Names)), make([][]keys.Value, 0, len(k.Names))}
	for i := range k.Names {
		if keep(i) {
			kept.Names = append(kept.Names, k.Names[i])
			kept.Values = append(kept.Values, k.Values[i])
		}
	}
	return kept
}

// finder returns a function that tells which of the keys a row has. MySQL also returns rows that
// are equal only under a collation, so the row's own key decides.
func (k Keys) finder() func(row []keys.Value) (int, bool) {
	index := make(map[string]int, len(k.Names))
	for i, name := range k.Names {
		index[name] = i
	}
	var name []byte
	return func(row []keys.Value) (i int, found bool) {
		if name, found = k.Template.Append(name[:0], row); found {
			i, found = index[string(name)]
		}
		return i, found
	}
}

// condition returns SQL that selects at least the rows with these values. Each row of values has
// those of the first template, then those of the next.
func condition(rows [][]keys.Value, templates ...*keys.Template) (string, []any) {
	var columns []keys.Column
	var terms []string
	byDay := map[int]bool{}
	for _, t := range templates {
		for i, c := range t.Columns {
			term := sqltext.Quote(c.Name) + " = ?"
			if t.Filtered(i, "date") {
				term = fmt.Sprintf("%s >= ? AND %[1]s < ? + INTERVAL 1 DAY", sqltext.Quote(c.Name))
				byDay[len(columns)] = true
			}
			columns = append(columns, c)
			terms = append(terms, term)
		}
	}
	args := make([]any, 0, len(rows)*len(columns))
	for _, row := range rows {
		for i, c := range columns {
			args = append(args, argument(c.Kind, row[i]))
			if byDay[i] {
				args = append(args, args[len(args)-1])
			}
		}
	}
	names := strings.Join(quoteAll(keys.Names(columns)), ", ")
	switch low, high, isDense := dense(args); {
	case len(columns) == 0:
		return "TRUE", nil
	case len(byDay) > 0 || len(rows) == 1:
		return repeat("("+strings.Join(terms, " AND ")+")", " OR ", len(rows)), args
	case len(columns) > 1:
		return "(" + names + ") IN (" + repeat("("+repeat("?", ",", len(columns))+")", ",", len(rows)) + ")", args
	case isDense:
		return names + " BETWEEN ? AND ?", []any{low, high}
	default:
		return names + " IN (" + repeat("?", ",", len(rows)) + ")", args
	}
}

func repeat(s, separator string, n int) string { return s + strings.Repeat(separator+s, n-1) }

// dense reports whether args are integers so close together that reading their whole range costs
// MySQL less than finding each.
func dense(args []any) (low, high int64, ok bool) {
	for i, arg := range args {
		n, isInteger := arg.(int64)
		if !isInteger {
			return 0, 0, false
		}
		if i == 0 {
			low, high = n, n
		}
		low, high = min(low, n), max(high, n)
	}
	return low, high, uint64(high-low) < 2*uint64(len(args))
}

// A selection is a query on a model's own table, or on each that fits its pattern.
type selection struct {
	columns   []string // SQL
	all       bool     // the whole row comes first
	where     string
	args      []any
	unchecked bool // the model's own where does not apply
}

func (sel selection) sql(m *catalog.Model, table *catalog.Table) string {
	columns := sel.columns
	if sel.all {
		columns = slices.Concat([]string{"*"}, quoteAll(table.Invisible), columns)
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE (%s)", cmp.Or(strings.Join(columns, ", "), "1"), quoteTable(table.TableName), sel.where)
	if m.Where != "" && !sel.unchecked {
		query += " AND (" + m.Where + "\n)"
	}
	return query
}

// tablesOf lists the model's own tables. One that is named outright is listed even if it is gone,
// so that loading from it fails aloud.
func (s *Primary) tablesOf(ctx context.Context, m *catalog.Model) ([]models.TableName, error) {
	if !strings.Contains(m.MainTable.String(), "*") {
		return []models.TableName{m.MainTable}, nil
	}
	return s.Tables(ctx, m.MainTable)
}

func (s *Primary) selectRows(ctx context.Context, m *catalog.Model, sel selection, row func(*result) error) error {
	names, err := s.tablesOf(ctx, m)
	if err != nil {
		return err
	}
	for _, name := range names {
		table := &catalog.Table{TableName: name}
		if sel.all {
			if table, err = s.Table(ctx, name); err != nil {
				return err
			}
		}
		if err := s.each(ctx, sel.sql(m, table), sel.args, row); err != nil {
			return err
		}
	}
	return nil
}

// Emit takes the version and data, as JSON, of the key with that index. They are good only until
// it returns. A key that is never emitted has no row.
type Emit func(key int, version, data []byte) error

func rowSelection(m *catalog.Model, t *keys.Template, columns []string) selection {
	return selection{all: len(columns) == 0, columns: quoteAll(slices.Concat(columns, versionColumn(m), keys.Names(t.Columns)))}
}

func versionColumn(m *catalog.Model) []string {
	if m.VersionColumn == "" {
		return nil
	}
	return []string{m.VersionColumn}
}

// LoadRows loads the given columns, or else all, of each key's one row.
func (s *Primary) LoadRows(ctx context.Context, m *catalog.Model, columns []string, keys Keys, emit Emit) error {
	sel := rowSelection(m, keys.Template, columns)
	sel.where, sel.args = condition(keys.Values, keys.Template)
	find := keys.finder()
	seen := make([]bool, len(keys.Names))
	extra := len(sel.columns) - len(columns)
	var version, data []byte
	return s.selectRows(ctx, m, sel, func(r *result) error {
		i, found := find(r.last(len(keys.Template.Columns)))
		if !found {
			return nil
		}
		if seen[i] {
			return faultf("more than one row has the key %q", keys.Names[i])
		}
		width := len(r.values) - extra
		seen[i] = true
		data = r.appendObject(data[:0], width)
		if m.VersionColumn != "" {
			version = r.appendValue(version[:0], width)
		}
		if err := s.checkSize(len(data)); err != nil {
			return err
		}
		return emit(i, version, data)
	})
}

// NamesOneRow reports whether each key of the template tells which one row it stands for.
func (s *Primary) NamesOneRow(ctx context.Context, m *catalog.Model, t *keys.Template) (bool, error) {
	names, err := s.tablesOf(ctx, m)
	if err != nil || len(names) == 0 || t.IsPattern() || !t.Searchable() {
		return false, err
	}
	table, err := s.Table(ctx, names[0])
	return err == nil && table.IdentifiedBy(t), err
}

func (s *Primary) checkSize(size int) error {
	if size > int(s.limits.ValueSize) {
		return faultf("the value is larger than limits.value_size, %d bytes", s.limits.ValueSize)
	}
	return nil
}

// Spellings returns the keys of all rows that MySQL takes as having one of these keys: under a
// collation that ignores case, "city:Paris" also brings "city:PARIS".
func (s *Primary) Spellings(ctx context.Context, m *catalog.Model, keys Keys) (map[string]bool, error) {
	sel, t := selection{unchecked: true}, keys.Template
	sel.where, sel.args = condition(keys.Values, t)
	for _, c := range t.Columns {
		if c.Folds {
			sel.columns = append(sel.columns, "CAST("+sqltext.Quote(c.Name)+" AS BINARY)")
		}
	}
	sel.columns = append(sel.columns, keyExpressions(t)...)
	if len(sel.columns) == 0 {
		sel.columns = []string{"1"}
	}
	sel.columns[0] = "DISTINCT " + sel.columns[0]
	found := map[string]bool{}
	return found, s.selectRows(ctx, m, sel, func(r *result) error {
		if key, ok := t.Append(nil, r.last(len(t.Columns))); ok {
			found[string(key)] = true
		}
		return nil
	})
}

// keyExpressions gives SQL for each of a template's columns, as coarse as the key is.
func keyExpressions(t *keys.Template) []string {
	expressions := quoteAll(keys.Names(t.Columns))
	for i := range expressions {
		if t.Filtered(i, "date") {
			expressions[i] = "DATE(" + expressions[i] + ")"
		}
	}
	return expressions
}
