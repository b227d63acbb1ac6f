package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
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
			i, groups = len(groups), append(groups, Keys{t, make([]string, 0, len(names)), make([][]keys.Value, 0, len(names))})
		}
		groups[i].Names, groups[i].Values = append(groups[i].Names, key), append(groups[i].Values, values)
	}
	return groups, strays
}

// Where returns those keys whose index passes the test.
func (k Keys) Where(keep func(int) bool) Keys {
	kept := Keys{k.Template, make([]string, 0, len(k.Names)), make([][]keys.Value, 0, len(k.Names))}
	for i := range k.Names {
		if keep(i) {
			kept.Names, kept.Values = append(kept.Names, k.Names[i]), append(kept.Values, k.Values[i])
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
				term, byDay[len(columns)] = fmt.Sprintf("%s >= ? AND %[1]s < ? + INTERVAL 1 DAY", sqltext.Quote(c.Name)), true
			}
			columns, terms = append(columns, c), append(terms, term)
		}
	}
	args := make([]any, 0, len(rows)*len(columns))
	for _, row := range rows {
		for i, c := range columns {
			if args = append(args, argument(c.Kind, row[i])); byDay[i] {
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
	find, seen, extra := keys.finder(), make([]bool, len(keys.Names)), len(sel.columns)-len(columns)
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
		if seen[i], data = true, r.appendObject(data[:0], width); m.VersionColumn != "" {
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
	if sel.columns = append(sel.columns, keyExpressions(t)...); len(sel.columns) == 0 {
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

func memberSelection(m *catalog.Model, t *keys.Template) selection {
	score := "0"
	if m.Score != "" {
		score = "(" + m.Score + "\n)"
	}
	return selection{columns: slices.Concat([]string{score}, quoteAll(keys.Names(m.MemberTemplate.Columns)), quoteAll(keys.Names(t.Columns)))}
}

// LoadMembers loads each key's members with their scores. With only, it looks for just those
// members of each key. A member that several rows give has the highest of their scores, and a row
// whose score is NULL gives none.
func (s *Primary) LoadMembers(ctx context.Context, m *catalog.Model, parsed Keys, only [][][]keys.Value) ([]map[string]float64, error) {
	sel, t := memberSelection(m, parsed.Template), parsed.Template
	rows, templates := parsed.Values, []*keys.Template{t}
	if only != nil {
		rows, templates = nil, append(templates, m.MemberTemplate)
		for i, members := range only {
			for _, member := range members {
				rows = append(rows, slices.Concat(parsed.Values[i], member))
			}
		}
	}
	find, loaded, total := parsed.finder(), make([]map[string]float64, len(parsed.Names)), 0
	take := func(r *result) error {
		i, found := find(r.last(len(t.Columns)))
		member, named := m.MemberTemplate.Append(nil, r.values[1:])
		if !found || !named || r.values[0].Presence == keys.Null {
			return nil
		}
		score, err := scoreOf(r.columns[0].Kind, r.values[0])
		if err != nil {
			return err
		}
		if loaded[i] == nil {
			loaded[i] = map[string]float64{}
		}
		if last, repeated := loaded[i][string(member)]; repeated {
			score = max(score, last)
		} else if total++; total > s.limits.Members { // among several keys, the caller narrows it down
			return faultf("the collection has more members than limits.members, %d", s.limits.Members)
		}
		loaded[i][string(member)] = score
		return nil
	}
	for chunk := range slices.Chunk(rows, 2000) { // a statement takes 65,535 parameters
		sel.where, sel.args = condition(chunk, templates...)
		if err := s.selectRows(ctx, m, sel, take); err != nil {
			return nil, err
		}
	}
	return loaded, nil
}

// scoreOf reads a number, or a time as seconds since 1970 in UTC.
func scoreOf(kind keys.Kind, v keys.Value) (float64, error) {
	if kind == keys.Date || kind == keys.DateTime || kind == keys.Timestamp {
		t, _ := keys.ParseInstant(string(v.Text)) // a zero date sorts first
		return float64(t.UnixMicro()) / 1e6, nil
	}
	score, err := strconv.ParseFloat(string(v.Text), 64)
	if err != nil {
		return 0, faultf("the score is %s, not a number or a time", kind)
	}
	return score, nil
}
