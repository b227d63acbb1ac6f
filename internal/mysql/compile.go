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

// Compile checks specs against the schema, and returns the models. Call it once, before any load.
func (s *Primary) Compile(ctx context.Context, specs []catalog.Spec, problems *models.Problems) catalog.Catalog {
	all, err := s.Tables(ctx, AllTables)
	if err != nil {
		problems.Add("mysql.url", "%v", err)
		return nil
	}
	var configured catalog.Catalog
	prober := &prober{primary: s}
	for _, spec := range specs {
		c := compiler{primary: s, prober: prober, all: all, model: &catalog.Model{Spec: spec}, plan: &plan{lookups: map[int]*query{}}}
		// Each stage builds on those before it.
		for _, stage := range []func(context.Context){c.bindTable, c.bindWatches, c.bindSQL, c.bindPurges} {
			if !c.problems.Fatal() {
				stage(ctx)
			}
		}
		*problems = append(*problems, c.problems...)
		if !c.problems.Fatal() {
			configured = append(configured, c.model)
			s.plans[spec.Name] = c.plan
		}
	}
	configured.SeparateKeyspaces(problems)
	return configured
}

// A compiler turns one spec into a model.
type compiler struct {
	primary  *Primary
	prober   *prober
	all      []models.TableName
	model    *catalog.Model
	tables   []*catalog.Table // for each trigger, the first table that fits it
	plan     *plan
	problems models.Problems
}

func (c *compiler) refuse(field, format string, args ...any) {
	c.problems.Add(c.model.Path(field), format, args...)
}

// addTrigger finds a table, or returns nil. prefix is that of the fields which describe it.
func (c *compiler) addTrigger(ctx context.Context, prefix, name string, changed []string) (*catalog.Trigger, *catalog.Table) {
	pattern := models.ParseTableName(name, c.primary.Endpoint.Database)
	found, err := c.primary.Tables(ctx, pattern)
	if err == nil && len(found) == 0 {
		var names []string
		for _, t := range c.all {
			names = append(names, strings.TrimPrefix(t.String(), c.primary.Endpoint.Database+"."))
		}
		err = fmt.Errorf("%s (a table is also unknown without GRANT SELECT ON %s)", models.Unknown("table", name, names), pattern)
	}
	var table *catalog.Table
	if err == nil {
		table, err = c.primary.Table(ctx, found[0])
	}
	if err == nil && table.View != nil {
		err = fmt.Errorf("%s is a view, and the binlog shows only tables; name its table here, and read the view in a rebuild's query", table)
	}
	if err != nil {
		c.refuse(prefix+"table", "%v", err)
		return nil, nil
	}
	if !strings.Contains(pattern.String(), "*") {
		pattern = table.TableName
	}
	trigger := &catalog.Trigger{Table: pattern, Changed: c.columns(prefix+"changed", table, changed...)}
	if tenant, err := table.Column(c.model.TenantColumn); err == nil {
		trigger.Tenant = tenant.Name
	}
	c.model.Triggers = append(c.model.Triggers, trigger)
	c.tables = append(c.tables, table)
	return trigger, table
}

// columns returns the table's own spelling of each name that is not empty.
func (c *compiler) columns(field string, table *catalog.Table, names ...string) (found []string) {
	for _, name := range names {
		if column, err := table.Column(name); err == nil {
			found = append(found, column.Name)
		} else if name != "" {
			c.refuse(field, "%v", err)
		}
	}
	return found
}

func (c *compiler) bindTable(ctx context.Context) {
	m := c.model
	trigger, table := c.addTrigger(ctx, "", m.Table, m.Changed)
	if trigger == nil {
		return
	}
	m.MainTable = trigger.Table
	m.Columns = c.columns("columns", table, m.Columns...)
	if len(slices.Compact(slices.Sorted(slices.Values(m.Columns)))) < len(m.Columns) {
		c.refuse("columns", "names a column twice; keep one")
	}
	c.columns("tenant_column", table, m.TenantColumn)
	if m.Query == "" {
		c.columns("version_column", table, m.VersionColumn)
	}
	for _, field := range slices.Sorted(maps.Keys(m.Compare)) {
		m.Compare[field] = strings.Join(c.columns("compare."+field, table, m.Compare[field]), "")
	}
	for i, source := range m.Key {
		if t := c.template(fmt.Sprintf("key.%d", i), source, m.Fills(), table); t != nil {
			c.checkKey(fmt.Sprintf("key.%d", i), t, table)
			m.Keys = append(m.Keys, t)
		}
	}
	if m.Member != "" {
		// A member that is one value needs no encoding, and readers get it as it is.
		m.MemberTemplate = c.template("member", m.Member, strings.Count(m.Member, "{") > 1, table)
		if t := m.MemberTemplate; t != nil && len(t.Columns) == 0 {
			c.refuse("member", `names no column, so every row would give the same member; put the column in braces, as in "{id}"`)
		}
	}
	m.BindExceptions(&c.problems)
	trigger.Keys = m.Keys
	trigger.Member = m.MemberTemplate
}

func (c *compiler) template(field, source string, encoded bool, table *catalog.Table) *keys.Template {
	t, err := keys.NewTemplate(source, encoded, table.Column)
	switch {
	case err != nil:
		c.refuse(field, "%v", err)
	case strings.TrimSpace(source) == "":
		c.refuse(field, "is empty")
	case t.IsPattern() && !c.model.OnlyDeletes():
		c.refuse(field, "keys that match {*} can only be deleted; use strategy: invalidate")
	case c.model.Fills() && t.OneWayFilter() != "":
		c.refuse(field, "after %s, a key no longer tells which rows to load; name a generated column that holds the result, or use strategy: invalidate", t.OneWayFilter())
	default:
		for i, column := range t.Columns {
			if c.model.Fills() && t.Filtered(i, "lower") && !column.IgnoresCase {
				c.refuse(field, "the collation of %s tells upper from lower case, so a lowered key cannot find its rows; remove |lower", column.Name)
			}
		}
		return t
	}
	return nil
}

func (c *compiler) checkKey(field string, t *keys.Template, table *catalog.Table) {
	m, names := c.model, keys.Names(t.Columns)
	if (m.HoldsOneRow() || len(m.Compare) > 0 && !t.IsConstant()) && !table.IdentifiedBy(t) {
		c.refuse(field, "several rows of %s can have this key; name all the columns of a unique index, or use strategy: rebuild with rows: many", table)
	}
	if strings.HasPrefix(t.Prefix(), keys.OwnPrefix) {
		c.refuse(field, "keys that start with %q are unstale's own; choose another prefix", keys.OwnPrefix)
	}
	if t.Boundless() {
		c.refuse(field, "fits every key in Redis, so a sweep could not tell yours from others; add a prefix")
	}
	if m.Fills() && len(names) > 0 && !table.Indexed(names) {
		c.problems.Warn(m.Path(field), "each load scans the table; run CREATE INDEX idx_%s ON %s (%s)", strings.Join(names, "_"), quoteTable(table.TableName), strings.Join(quoteAll(names), ", "))
	}
	for i, column := range t.Columns {
		if column.Type == "binary(16)" && !slices.ContainsFunc([]string{"uuid", "hex", "md5"}, func(f string) bool { return t.Filtered(i, f) }) {
			c.problems.Warn(m.Path(field), "holds the raw bytes of %s; if the application spells it as text, write {%[1]s|uuid} or {%[1]s|hex}", column.Name)
		}
		if !m.Fills() && column.IgnoresCase && column.Folds && !t.Filtered(i, "lower") {
			c.problems.Warn(m.Path(field), "MySQL finds %s in any case, and a change dirties only the row's own spelling; if the application builds keys from what users type, lower it there and write {%[1]s|lower} here", column.Name)
		}
	}
}

func (c *compiler) bindWatches(ctx context.Context) {
	for i, watch := range c.model.Watch {
		prefix := fmt.Sprintf("watch.%d.", i)
		trigger, table := c.addTrigger(ctx, prefix, watch.Table, watch.Changed)
		switch {
		case trigger == nil:
		case watch.Lookup != "":
			c.bindLookup(ctx, prefix+"lookup", watch.Lookup, trigger, table)
		default:
			for _, key := range c.model.Keys {
				if err := sameColumns(key, table.Columns); err != nil {
					c.refuse(prefix+"table", "%s %v; add a lookup that gives it, such as SELECT %s FROM …", table, err, strings.Join(keys.Names(key.Columns), ", "))
				}
			}
			trigger.Keys = c.model.Keys
			if c.hasOwnID(table) && !c.model.Fills() {
				c.problems.Warn(c.model.Path(prefix+"table"), "%s", c.ownIDAdvice(table))
			}
		}
	}
}

// hasOwnID reports whether a key names a column that is the primary key of both the model's table
// and another. Most tables have an id, and few share its values.
func (c *compiler) hasOwnID(other *catalog.Table) bool {
	id := c.tables[0].PrimaryKey()
	return len(id) == 1 && slices.EqualFunc(id, other.PrimaryKey(), strings.EqualFold) && !c.model.MainTable.Matches(other.TableName) &&
		slices.ContainsFunc(c.model.Keys, func(t *keys.Template) bool { return columnIndex(t.Columns, id[0]) >= 0 })
}

func (c *compiler) ownIDAdvice(other *catalog.Table) string {
	return fmt.Sprintf(`a change to %s would dirty the key with its own %s; nothing shows that the tables share those values, so add lookup: "SELECT %[2]s FROM %s WHERE … = :%[2]s"`,
		other.Name, other.PrimaryKey()[0], c.tables[0].Name)
}

func (c *compiler) bindPurges(context.Context) { c.model.BindPurges(&c.problems) }

// sameColumns checks that columns can render a key just as its own table's do.
func sameColumns(key *keys.Template, columns []keys.Column) error {
	for _, want := range key.Columns {
		if i := columnIndex(columns, want.Name); i < 0 {
			return fmt.Errorf("has no column %s", want.Name)
		} else if columns[i].Kind != want.Kind && !key.Filtered(columnIndex(key.Columns, want.Name), "date") {
			return fmt.Errorf("has %s as %s, where the key has %s", want.Name, columns[i].Kind, want.Kind)
		}
	}
	return nil
}

func (c *compiler) bindLookup(ctx context.Context, field, text string, trigger *catalog.Trigger, table *catalog.Table) {
	q := &query{mayUnite: true}
	q.sql, q.params = sqltext.Positional(text)
	source := ""
	for _, name := range slices.Compact(slices.Sorted(slices.Values(q.params))) {
		source += "{" + name + "}:"
	}
	arguments, err := keys.NewTemplate(source, true, table.Column)
	if err != nil {
		c.refuse(field, "%v", err)
		return
	}
	if _, err := sqltext.ParseQuery(q.sql, c.primary.Endpoint.Database, c.all); err != nil {
		c.refuse(field, "%v", err)
		return
	}
	if columns, ok := c.probe(ctx, field, q, arguments); ok {
		for _, key := range c.model.Keys {
			if err := sameColumns(key, columns); err != nil {
				c.refuse(field, "the result %v; select it under that name and type", err)
			}
		}
	}
	trigger.Keys = []*keys.Template{arguments}
	trigger.Lookup = text
	c.plan.lookups[len(c.model.Triggers)-1] = q
}
