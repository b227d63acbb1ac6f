package intake

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// tables is what is known of the schema. With the binlog off nothing tells of DDL, so it expires.
type tables struct {
	mu       sync.Mutex
	readAt   time.Time
	cascades []catalog.Cascade
	byName   map[models.TableName]*table
}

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

// forget makes the next signal read the schema again.
func (in *Intake) forget() {
	in.tables.mu.Lock()
	defer in.tables.mu.Unlock()
	in.tables.readAt = time.Time{}
}

// table returns nil for a table that no model depends on, or that is not there.
func (in *Intake) table(ctx context.Context, name models.TableName) (*table, error) {
	ts := &in.tables
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, age := ts.byName[name], time.Since(ts.readAt)
	if t != nil && age < schemaLife {
		return t, nil
	}
	watched := func() bool {
		return !mysql.IsOwn(name) && !strings.Contains(name.String(), "*") && in.Catalog.Project(name, ts.cascades) != nil
	}
	if age >= schemaLife {
		cascades, err := in.MySQL.Cascades(ctx)
		if err != nil {
			return nil, err
		}
		in.MySQL.Forget()
		ts.readAt, ts.cascades, ts.byName = time.Now(), cascades, map[models.TableName]*table{}
	}
	if !watched() {
		return nil, nil
	}
	found, err := in.MySQL.Tables(ctx, name)
	if err == nil && len(found) == 0 { // it may be a new shard
		in.MySQL.Forget()
		found, err = in.MySQL.Tables(ctx, name)
	}
	if err != nil || len(found) == 0 {
		return nil, err
	}
	if t, err = in.describe(ctx, found[0], ts.cascades); err == nil {
		ts.byName[name] = t
	}
	return t, err
}

func (in *Intake) describe(ctx context.Context, name models.TableName, cascades []catalog.Cascade) (*table, error) {
	definition, err := in.MySQL.Table(ctx, name)
	if err != nil {
		return nil, err
	}
	t := &table{Table: definition, projection: in.Catalog.Project(name, cascades)}
	for _, name := range t.projection.Columns {
		column, err := t.Column(name)
		if err != nil { // it has been dropped: no value is read for it, and its models are swept
			column.Name = name
		}
		t.columns = append(t.columns, column)
	}
	i := slices.IndexFunc(in.Catalog, func(m *catalog.Model) bool {
		_, err := t.Column(m.VersionColumn)
		return err == nil && m.MainTable.Matches(name)
	})
	if t.versioned = i >= 0; t.versioned {
		version, _ := t.Column(in.Catalog[i].VersionColumn)
		t.columns = append(t.columns, version)
	}
	return t, nil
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
