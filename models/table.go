package models

import (
	"path"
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

// Overlaps reports whether some table can fit both names.
func (t TableName) Overlaps(o TableName) bool {
	meet := func(a, b string) bool { return fits(a, b) || fits(b, a) }
	return meet(t.Schema, o.Schema) && meet(t.Name, o.Name)
}
