package sqltext

import (
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// ColumnChange is a clause of ALTER TABLE that adds a column, or defines one anew.
type ColumnChange struct {
	Name       string
	Definition string // the SQL after its name
	Added      bool
	// Impact is what a new definition does to the column's values. The statement cannot tell, so it
	// is the worst until someone who knows the old definition sets it.
	Impact Impact
}

func (c ColumnChange) stales(m *catalog.Model, table models.TableName) bool {
	namesKeys := func(trigger *catalog.Trigger) bool {
		return slices.ContainsFunc(trigger.Keys, func(t *keys.Template) bool {
			return slices.ContainsFunc(t.Columns, func(column keys.Column) bool { return strings.EqualFold(column.Name, c.Name) })
		})
	}
	switch {
	case c.Added:
		return m.Fills() && m.WouldRead(table, c.Name)
	case c.Impact == Respelled:
		return m.Fills() || slices.ContainsFunc(m.Triggers, namesKeys)
	default:
		return c.Impact == Converted
	}
}

// cutColumnChanges takes the clauses that add or redefine a column out of an ALTER TABLE, and returns
// the statement that is left, if any. They are read without the parser, which lacks some types.
func cutColumnChanges(sql, schema string) (rest string, table models.TableName, changes []ColumnChange) {
	all := terms(sql)
	keyword := slices.IndexFunc(all, func(t term) bool { return t.is("table") })
	table, first := all.qualifiedName(keyword+1, schema)
	if keyword < 0 || first >= len(all) || slices.ContainsFunc(all[:keyword], func(t term) bool { return t.is("ignore") }) {
		return sql, table, nil
	}
	var others []string
	for _, clause := range all[first:].split() {
		if found := clause.columnChanges(sql); found != nil {
			changes = append(changes, found...)
		} else {
			others = append(others, clause.in(sql))
		}
	}
	switch {
	case changes == nil:
		return sql, table, nil
	case others == nil:
		return "", table, changes
	default:
		return "ALTER TABLE " + all[keyword+1:first].in(sql) + " " + strings.Join(others, ", "), table, changes
	}
}

// split cuts the list at each comma that is outside parentheses.
func (l termList) split() (parts []termList) {
	depth, start := 0, 0
	for i, t := range l {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.is(",") && depth == 0:
			parts = append(parts, l[start:i])
			start = i + 1
		}
	}
	return append(parts, l[start:])
}

// in returns the text that the list spans.
func (l termList) in(sql string) string {
	if len(l) == 0 {
		return ""
	}
	last := l[len(l)-1]
	return sql[l[0].start : last.start+len(last.text)]
}

// notColumns are the words after ADD with which it adds something else.
var notColumns = []string{"index", "key", "unique", "primary", "foreign", "constraint", "check", "fulltext", "spatial", "vector", "partition", "period", "system"}

// columnChanges reads one clause, or returns nil if it is of another kind.
func (l termList) columnChanges(sql string) (changes []ColumnChange) {
	verb := l.at(0)
	saysColumn := l.at(1).is("column")
	if !verb.is("add", "modify", "change") {
		return nil
	}
	l = l[1:]
	if saysColumn {
		l = l[1:]
	}
	if l.at(0).is("if") && l.at(1).is("not") && len(l) > 3 {
		l = l[3:]
	}
	definitions := []termList{l}
	switch {
	case verb.is("add") && l.at(0).is("(") && l.at(len(l)-1).is(")"):
		definitions = l[1 : len(l)-1].split()
		saysColumn = false
	case verb.is("change"):
		old, _ := l.at(0).name()
		if renamed, _ := l.at(1).name(); len(l) < 2 || !strings.EqualFold(old, renamed) {
			return nil
		}
		definitions[0] = l[1:]
	}
	for _, d := range definitions {
		name, isName := d.at(0).name()
		if !isName || len(d) < 2 || d[0].is("if") || verb.is("add") && !saysColumn && d[0].is(notColumns...) {
			return nil
		}
		changes = append(changes, ColumnChange{Name: name, Definition: d[1:].in(sql), Added: verb.is("add")})
	}
	return changes
}
