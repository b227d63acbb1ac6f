package models

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// TableName names a table or, with * in either half, every table that fits.
type TableName struct{ Schema, Name string }

// ParseTableName reads "table" or "schema.table", with or without backquotes.
func ParseTableName(text, defaultSchema string) TableName {
	schema, name, qualified := strings.Cut(strings.ReplaceAll(strings.TrimSpace(text), "`", ""), ".")
	if !qualified {
		return TableName{defaultSchema, schema}
	}
	return TableName{schema, name}
}

func (t TableName) String() string { return t.Schema + "." + t.Name }

// Matches reports whether table is t or fits it. It ignores case, as some servers do: at worst a
// key is refreshed for nothing.
func (t TableName) Matches(table TableName) bool {
	return fits(t.Schema, table.Schema) && fits(t.Name, table.Name)
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`)

func fits(pattern, name string) bool {
	if !strings.Contains(pattern, "*") {
		return strings.EqualFold(pattern, name)
	}
	ok, _ := path.Match(quoteGlob.Replace(strings.ToLower(pattern)), strings.ToLower(name))
	return ok
}

// Table is a table's definition.
type Table struct {
	TableName
	Columns   []Column
	View      *string  // its SELECT, if it is a view
	Invisible []string // columns that SELECT * leaves out
	Indexes   []Index  // the primary key first
}

// Index is one of a table's indexes.
type Index struct {
	Columns []string
	Unique  bool
}

// PrimaryKey lists the columns of the primary key, or of the unique index that stands in for it.
func (t *Table) PrimaryKey() []string {
	if len(t.Indexes) == 0 || !t.Indexes[0].Unique {
		return nil
	}
	return t.Indexes[0].Columns
}

// Column finds a column by name, in any case.
func (t *Table) Column(name string) (Column, error) {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		if strings.EqualFold(c.Name, name) {
			return c, nil
		}
		names[i] = c.Name
	}
	return Column{}, fmt.Errorf("in %s: %s", t.TableName, Unknown("column", name, names))
}

// IdentifiedBy reports whether at most one row has any one of the template's keys.
func (t *Table) IdentifiedBy(key *Template) bool {
	var columns []string
	for i, c := range key.Columns {
		if c.Kind == Date || !key.Filtered(i, "date") {
			columns = append(columns, c.Name)
		}
	}
	return slices.ContainsFunc(t.Indexes, func(index Index) bool {
		return index.Unique && !slices.ContainsFunc(index.Columns, func(c string) bool { return !slices.Contains(columns, c) })
	})
}

// Indexed reports whether some index starts with one of these columns.
func (t *Table) Indexed(columns []string) bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool { return slices.Contains(columns, index.Columns[0]) })
}

// Names lists the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

// Cascade is a foreign key whose action changes the child's rows without logging them.
type Cascade struct {
	Parent, Child               TableName
	ParentColumns, ChildColumns []string
	OnDelete, OnUpdate          bool
}
