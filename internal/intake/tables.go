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
	schema := in.MySQL.RecentSchema(schemaLife)
	if t := in.tables.get(name); t != nil {
		definition, err := schema.Table(ctx, t.TableName)
		if err != nil {
			return nil, err
		}
		if definition == t.Table {
			return t, nil
		}
	}
	t, err := in.readTable(ctx, schema, name)
	in.tables.set(name, t)
	return t, err
}

func (in *Intake) readTable(ctx context.Context, schema *mysql.Schema, name models.TableName) (*table, error) {
	cascades, err := schema.Cascades(ctx)
	if err != nil || mysql.IsOwn(name) || strings.Contains(name.String(), "*") || in.Catalog.Project(name, cascades) == nil {
		return nil, err
	}
	found, err := schema.Tables(ctx, name)
	if err == nil && len(found) == 0 {
		found, err = in.findNewTable(ctx, name)
	}
	if err != nil || len(found) == 0 {
		return nil, err
	}
	definition, err := schema.Table(ctx, found[0])
	if err != nil {
		return nil, err
	}
	return newTable(in.Catalog, definition, cascades), nil
}

// findNewTable lists the tables again, since a name that is not among them may be a new shard's.
func (in *Intake) findNewTable(ctx context.Context, name models.TableName) ([]models.TableName, error) {
	in.listing.Lock()
	defer in.listing.Unlock()
	in.MySQL.ForgetTables(name)
	return in.MySQL.Tables(ctx, name)
}

// tables are those that signals have named. Its lock is never held during a query.
type tables struct {
	mu     sync.Mutex
	byName map[models.TableName]*table
}

func (ts *tables) get(name models.TableName) *table {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.byName[name]
}

// set removes the name if t is nil.
func (ts *tables) set(name models.TableName, t *table) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t == nil {
		delete(ts.byName, name)
		return
	}
	if ts.byName == nil {
		ts.byName = map[models.TableName]*table{}
	}
	ts.byName[name] = t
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
