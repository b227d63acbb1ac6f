package mysql

import (
	"context"
	"maps"
	"slices"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

// namers lists the tables whose rows spell a template's keys: the model's own, and those that it
// watches without a lookup. Each comes as a model of that template with no where.
func namers(m *catalog.Model, t *keys.Template) (all []*catalog.Model) {
	for _, trigger := range m.Triggers {
		if trigger.Lookup == "" {
			all = append(all, &catalog.Model{MainTable: trigger.Table, Keys: []*keys.Template{t}})
		}
	}
	return all
}

// readingsPerQuery is how many readings go to one query.
const readingsPerQuery = 2000

// Named looks for rows with the values of these readings, and returns what those rows dirty. The
// template must be searchable. Values that MySQL cannot compare with a column, like a table that is
// gone, find no row.
func (s *Primary) Named(ctx context.Context, m *catalog.Model, t *keys.Template, readings []keys.Reading) (map[string]bool, error) {
	named := map[string]bool{}
	for _, namer := range namers(m, t) {
		for chunk := range slices.Chunk(readings, readingsPerQuery) {
			err := Bisect(s, m, chunk, func(part []keys.Reading) error {
				keys := Keys{Template: t}
				for _, reading := range part {
					keys.Values = append(keys.Values, reading.Values)
				}
				spelled, err := s.Spellings(ctx, namer, keys)
				maps.Copy(named, spelled)
				return err
			}, func([]keys.Reading, error) error { return nil })
			if err != nil {
				return nil, err
			}
		}
	}
	return named, nil
}

// namingTables reads the definition of each table that namers would give.
func (s *Primary) namingTables(ctx context.Context, m *catalog.Model) (tables []*catalog.Table, err error) {
	for _, namer := range namers(m, nil) {
		names, err := s.Tables(ctx, namer.MainTable)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			table, err := s.Table(ctx, name)
			if err != nil {
				return nil, err
			}
			tables = append(tables, table)
		}
	}
	return tables, nil
}

// Findable reports whether Named can use an index on each table that it reads.
func (s *Primary) Findable(ctx context.Context, m *catalog.Model, t *keys.Template) (bool, error) {
	tables, err := s.namingTables(ctx, m)
	unindexed := func(table *catalog.Table) bool { return table.View == nil && !findable(table, t) }
	return err == nil && !slices.ContainsFunc(tables, unindexed), err
}

// rowsPerStep is how many rows EachNamed reads at once.
const rowsPerStep = 20_000

// EachNamed visits what every row dirties under a template. A table that is gone has no rows.
func (s *Primary) EachNamed(ctx context.Context, m *catalog.Model, t *keys.Template, visit func(name string)) error {
	for _, namer := range namers(m, t) {
		for walk := (Walk{byRow: true}); !walk.Done; {
			names, err := s.Next(ctx, namer, &walk, rowsPerStep)
			if Permanent(err) {
				break
			} else if err != nil {
				return err
			}
			for _, name := range names {
				visit(name)
			}
		}
	}
	return nil
}

// Retyped returns a model that recognises the keys which m's rows name under the types that their
// columns have now. m itself has those that they had when it was compiled.
func (s *Primary) Retyped(ctx context.Context, m *catalog.Model) (*catalog.Model, error) {
	tables, err := s.namingTables(ctx, m)
	if err != nil {
		return nil, err
	}
	retyped := &catalog.Model{Spec: m.Spec, Exceptions: m.Exceptions}
	for _, table := range tables {
		for _, old := range m.Keys {
			if t, err := keys.NewTemplate(old.Source, old.Encoded, table.Column); err == nil {
				retyped.Keys = append(retyped.Keys, t)
			}
		}
	}
	return retyped, nil
}
