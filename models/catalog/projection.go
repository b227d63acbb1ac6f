package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// ChangeEvent is one changed row, from any source. Its images hold the values of
// Projection.Columns: an insert has no Before, and a delete no After.
type ChangeEvent struct {
	Before, After []keys.Value
}

// Projection turns the changes of one table into dirty keys. It is not safe for concurrent use.
type Projection struct {
	Table models.TableName
	// Columns are all that a source of changes needs to read.
	Columns []string

	routes []route
	row    []keys.Value
	buffer []byte
}

// A route is a trigger, with its columns resolved to places in Projection.Columns.
type route struct {
	model   *Model
	keys    []boundTemplate
	member  *boundTemplate
	tenant  int   // or -1
	changed []int // an update counts only if it changes one of these; nil means that all count
	// A route that follows a foreign key takes no inserts, and only the actions that cascade.
	cascade *Cascade
}

type boundTemplate struct {
	*keys.Template
	scope  models.Scope
	places []int
}

// Project returns the projection of a table, or nil if no model depends on it.
func (c Catalog) Project(table models.TableName, cascades []Cascade) *Projection {
	p := &Projection{Table: table}
	for _, m := range c {
		for i, trigger := range m.Triggers {
			if trigger.Table.Matches(table) {
				p.routes = append(p.routes, p.newRoute(m, i, func(column string) string { return column }))
			}
			for _, cascade := range cascades {
				if cascade.Parent.Matches(table) {
					p.follow(m, i, cascade, cascades)
				}
			}
		}
	}
	if len(p.routes) == 0 {
		return nil
	}
	return p
}

// newRoute binds a trigger. rename gives this table's name for each of the trigger's columns, or
// nothing if it has no such column.
func (p *Projection) newRoute(m *Model, index int, rename func(string) string) route {
	trigger := m.Triggers[index]
	r := route{model: m, tenant: p.place(rename(trigger.Tenant))}
	var naming []int
	bind := func(t *keys.Template) boundTemplate {
		b := boundTemplate{Template: t, scope: models.Scope{Model: m.Name, Kind: KindOf(t)}}
		if trigger.Lookup != "" {
			b.scope.Kind = models.Lookups
			b.scope.Trigger = index
		}
		for _, c := range t.Columns {
			b.places = append(b.places, p.place(rename(c.Name)))
		}
		naming = append(naming, b.places...)
		return b
	}
	for _, t := range trigger.Keys {
		r.keys = append(r.keys, bind(t))
	}
	if trigger.Member != nil {
		r.member = new(bind(trigger.Member))
	}
	if len(trigger.Changed) > 0 {
		r.changed = naming
		for _, name := range trigger.Changed {
			r.changed = append(r.changed, p.place(rename(name)))
		}
	}
	return r
}

// follow adds a route if first, or a cascade that it sets off, changes the trigger's table. The
// keys come from the parent's row where the foreign key holds all their columns; else the route
// finds them missing, and sweeps.
func (p *Projection) follow(m *Model, index int, first Cascade, all []Cascade) {
	type path struct {
		table   models.TableName
		renames map[string]string // the table's columns whose values are those of this table's
	}
	step := func(from path, c Cascade) path {
		to := path{c.Child, map[string]string{}}
		for i, column := range c.ChildColumns {
			to.renames[column] = from.renames[c.ParentColumns[i]]
		}
		return to
	}
	start := path{first.Parent, map[string]string{}}
	for _, column := range first.ParentColumns {
		start.renames[column] = column
	}
	seen := map[string]bool{}
	for queue := []path{step(start, first)}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if seen[fmt.Sprint(at)] {
			continue
		}
		seen[fmt.Sprint(at)] = true
		if m.Triggers[index].Table.Matches(at.table) {
			r := p.newRoute(m, index, func(column string) string { return at.renames[column] })
			r.cascade = &first
			r.changed = nil
			for _, column := range first.ParentColumns {
				r.changed = append(r.changed, p.place(column))
			}
			p.routes = append(p.routes, r)
		}
		for _, next := range all {
			if next.Parent == at.table {
				queue = append(queue, step(at, next))
			}
		}
	}
}

// KindOf says whether a template renders keys or patterns.
func KindOf(t *keys.Template) models.TargetKind {
	if t.IsPattern() {
		return models.Patterns
	}
	return models.Keys
}

func (p *Projection) place(column string) int {
	if column == "" {
		return -1
	}
	i := slices.IndexFunc(p.Columns, func(c string) bool { return strings.EqualFold(c, column) })
	if i < 0 {
		i = len(p.Columns)
		p.Columns = append(p.Columns, column)
	}
	return i
}

// Policy decides how the changes of a model, table and tenant are treated; false drops them.
// The tenant is nil where it is not known.
type Policy func(model string, table models.TableName, tenant []byte) (models.Override, bool)

// Append appends the keys that a change dirties. It keeps no reference to the change.
func (p *Projection) Append(dirtied []models.DirtyKey, change ChangeEvent, policy Policy) []models.DirtyKey {
	images := [][]keys.Value{change.Before, change.After}
	if change.Before != nil && slices.EqualFunc(change.Before, change.After, keys.Value.Equal) {
		images = images[:1]
	}
	for i := range p.routes {
		r := &p.routes[i]
		if !r.concerns(change) {
			continue
		}
		first := len(dirtied)
		for _, image := range images {
			if image == nil {
				continue
			}
			if override, wanted := policy(r.model.Name, p.Table, valueAt(image, r.tenant).Text); wanted {
				dirtied = p.appendImage(dirtied, first, r, image, override)
			}
		}
	}
	return dirtied
}

func (r *route) concerns(change ChangeEvent) bool {
	update := change.Before != nil && change.After != nil
	if c := r.cascade; c != nil && (change.Before == nil || update && !c.OnUpdate || !update && !c.OnDelete) {
		return false
	}
	return !update || r.changed == nil || slices.ContainsFunc(r.changed, func(i int) bool { return !change.Before[i].Equal(change.After[i]) })
}

// appendImage appends the dirty keys of one row image, unless they repeat those from dirtied[first] on.
func (p *Projection) appendImage(dirtied []models.DirtyKey, first int, r *route, image []keys.Value, override models.Override) []models.DirtyKey {
	member := ""
	if r.member != nil && p.render(r.member, image) == keys.Present {
		member = string(p.buffer)
	}
	for i := range r.keys {
		dirtyKey := models.DirtyKey{Scope: r.keys[i].scope, Member: member}
		dirtyKey.Scope.Override = override
		switch presence := p.render(&r.keys[i], image); {
		case presence == keys.Null:
			continue
		case presence == keys.Missing && r.cascade != nil:
			dirtyKey = wholeModel(dirtyKey.Scope, "a foreign key's action followed a change to "+p.Table.String())
		case presence == keys.Missing:
			dirtyKey = wholeModel(dirtyKey.Scope, "a change to "+p.Table.String()+" lacked a column that names the key")
		case len(p.buffer) > keys.MaxKeySize:
			dirtyKey = wholeModel(dirtyKey.Scope, "a change to "+p.Table.String()+" named a key that is too long")
		case len(r.model.Exceptions) > 0 && dirtyKey.Scope.Kind == models.Keys && r.model.Excepts(string(p.buffer)):
			continue
		case slices.ContainsFunc(dirtied[first:], func(h models.DirtyKey) bool {
			return h.Key == string(p.buffer) && h.Member == member && h.Scope == dirtyKey.Scope
		}):
			continue
		default:
			dirtyKey.Key = string(p.buffer)
		}
		dirtied = append(dirtied, dirtyKey)
	}
	return dirtied
}

// wholeModel says that any key of the scope's model may be stale.
func wholeModel(scope models.Scope, reason string) models.DirtyKey {
	return models.DirtyKey{Scope: models.Scope{Model: scope.Model, Kind: models.Whole, Override: scope.Override}, Key: reason}
}

// render writes the template's text to p.buffer, or says what its first absent value lacks.
func (p *Projection) render(t *boundTemplate, image []keys.Value) keys.Presence {
	p.row = p.row[:0]
	for _, place := range t.places {
		v := valueAt(image, place)
		if v.Presence != keys.Present {
			return v.Presence
		}
		p.row = append(p.row, v)
	}
	p.buffer, _ = t.Append(p.buffer[:0], p.row)
	return keys.Present
}

func valueAt(image []keys.Value, place int) keys.Value {
	if place < 0 {
		return keys.Value{}
	}
	return image[place]
}

// AppendSweeps appends a sweep of each model that depends on the table.
func (p *Projection) AppendSweeps(dirtied []models.DirtyKey, reason string, policy Policy) []models.DirtyKey {
	for _, r := range p.routes {
		if override, wanted := policy(r.model.Name, p.Table, nil); wanted {
			dirtied = append(dirtied, wholeModel(models.Scope{Model: r.model.Name, Override: override}, reason))
		}
	}
	return dirtied
}

// SweepAll returns a sweep of each model.
func (c Catalog) SweepAll(reason string, policy Policy) []models.DirtyKey {
	return c.Sweeps(func(*Model, models.TableName) bool { return true }, reason, policy)
}

// Sweeps returns a sweep of each model that is affected through one of its tables or views.
func (c Catalog) Sweeps(affected func(*Model, models.TableName) bool, reason string, policy Policy) []models.DirtyKey {
	var dirtied []models.DirtyKey
	for _, m := range c {
		tables := slices.Clone(m.Views)
		for _, trigger := range m.Triggers {
			tables = append(tables, trigger.Table)
		}
		for _, table := range tables {
			if override, wanted := policy(m.Name, table, nil); wanted && affected(m, table) {
				dirtied = append(dirtied, wholeModel(models.Scope{Model: m.Name, Override: override}, reason))
				break
			}
		}
	}
	return dirtied
}
