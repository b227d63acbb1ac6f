package intake

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// schemaLife is how old the schema may get. With the binlog off, nothing tells of DDL.
const schemaLife = time.Minute

// A table is one that some model depends on.
type table struct {
	*catalog.Table
	// schema is the one that it was made from. It is made again once that has been replaced.
	schema *mysql.Schema
	// columns are those of the projection, and then the version's, if there is one.
	columns   []keys.Column
	versioned bool

	mu         sync.Mutex
	projection *catalog.Projection
}

func (t *table) dirtied(dirtied []models.DirtyKey, change catalog.ChangeEvent, policy catalog.Policy) []models.DirtyKey {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.projection.Append(dirtied, change, policy)
}

// table returns nil for a table that no model depends on, or that is not there.
func (in *Intake) table(ctx context.Context, name models.TableName) (*table, error) {
	in.tablesMu.Lock()
	defer in.tablesMu.Unlock()
	if in.MySQL.Schema().Age() >= schemaLife {
		in.MySQL.Forget()
	}
	schema := in.MySQL.Schema()
	if t := in.tables[name]; t != nil && t.schema == schema {
		return t, nil
	}
	cascades, err := schema.Cascades(ctx)
	if err != nil || mysql.IsOwn(name) || strings.Contains(name.String(), "*") || in.Catalog.Project(name, cascades) == nil {
		return nil, err
	}
	found, err := schema.Tables(ctx, name)
	if err == nil && len(found) == 0 { // it may be a new shard
		in.MySQL.Forget()
		found, err = in.MySQL.Tables(ctx, name)
	}
	if err != nil || len(found) == 0 {
		delete(in.tables, name)
		return nil, err
	}
	definition, err := schema.Table(ctx, found[0])
	if err != nil {
		return nil, err
	}
	t := newTable(in.Catalog, definition, cascades)
	t.schema = schema
	if in.tables == nil {
		in.tables = map[models.TableName]*table{}
	}
	in.tables[name] = t
	return t, nil
}

func newTable(configured catalog.Catalog, definition *catalog.Table, cascades []catalog.Cascade) *table {
	t := &table{Table: definition, projection: configured.Project(definition.TableName, cascades)}
	for _, name := range t.projection.Columns {
		column, err := t.Column(name)
		if err != nil { // it has been dropped: no value is read for it, and its models are swept
			column.Name = name
		}
		t.columns = append(t.columns, column)
	}
	for _, m := range configured {
		if version, err := t.Column(m.VersionColumn); err == nil && m.MainTable.Matches(t.TableName) {
			t.columns = append(t.columns, version)
			t.versioned = true
			break
		}
	}
	return t
}

// watchedNames lists the tables that the models name, as a signal would.
func (in *Intake) watchedNames() (names []string) {
	for _, m := range in.Catalog {
		for _, trigger := range m.Triggers {
			names = append(names, strings.TrimPrefix(trigger.Table.String(), in.MySQL.Endpoint.Database+"."))
		}
	}
	return names
}
