package propose

import (
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// stateWords mark keys that hold what MySQL does not, which a delete would lose.
var stateWords = phrases("lock mutex session token cart counter count views queue job rate ratelimit limit throttle otp nonce")

var quoteBraces = strings.NewReplacer("{", "{{", "}", "}}")

// guess finds the table behind a pattern, and writes its template.
func (p *pattern) guess(tables []*catalog.Table) (table *catalog.Table, template string, ok bool) {
	if len(p.values) == 0 || slices.ContainsFunc(phrases(strings.Join(p.literals, " ")), func(s string) bool { return slices.Contains(stateWords, s) }) {
		return nil, "", false
	}
	table, column := p.owner(tables)
	if column == "" {
		return nil, "", false
	}
	template = quoteBraces.Replace(p.literals[0]) + column
	for i := 1; i < len(p.values); i++ {
		column = placeholder(table, p.values[i], phrases(p.literals[i]))
		if column == "" { // a page's number, say
			return table, template + quoteBraces.Replace(p.literals[i]) + keys.Wildcard, true
		}
		template += quoteBraces.Replace(p.literals[i]) + column
	}
	return table, template + quoteBraces.Replace(p.literals[len(p.values)]), true
}

// owner finds the table and the placeholder that the first value comes from.
func (p *pattern) owner(tables []*catalog.Table) (*catalog.Table, string) {
	before := phrases(p.literals[0])
	kind := p.values[0]
	// user:7:orders lists the orders with that user_id, and so does orders:user:7.
	for _, phrase := range slices.Concat(phrases(p.literals[1]), before) {
		for _, table := range named(tables, phrase) {
			others := slices.DeleteFunc(slices.Clone(before), func(s string) bool { return s == phrase })
			if column := placeholder(table, kind, others); column != "" && (column != "{id}" || slices.Contains(before, phrase)) {
				return table, column
			}
		}
	}
	for _, phrase := range before {
		for _, table := range named(tables, phrase) {
			if column := placeholder(table, kind, identifiers(table, kind)); column != "" {
				return table, column
			}
		}
	}
	return nil, ""
}

func named(tables []*catalog.Table, phrase string) []*catalog.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *catalog.Table) bool { return stem(t.Name) != phrase })
}

// identifiers are the stems of the columns that could name one row, the primary key first.
func identifiers(table *catalog.Table, kind valueKind) (stems []string) {
	if kind == email {
		return []string{"email", stem("email_address")}
	}
	for _, index := range table.Indexes {
		if name := stem(index.Columns[0]); index.Unique && len(index.Columns) == 1 && (kind == number || strings.HasSuffix(name, "id")) {
			stems = append(stems, name)
		}
	}
	return stems
}

// placeholder writes that of the first column which a phrase names, and which can hold the value.
func placeholder(table *catalog.Table, kind valueKind, phrases []string) string {
	for _, phrase := range phrases {
		for _, c := range table.Columns {
			switch name := stem(c.Name); {
			case name != phrase && stem(strings.TrimSuffix(name, "id")) != phrase:
			case kind == uuid && c.Kind == keys.Binary:
				return "{" + c.Name + "|uuid}"
			case kind == number && c.Kind == keys.Integer, kind != number && c.Kind == keys.Text:
				return "{" + c.Name + "}"
			}
		}
	}
	return ""
}
