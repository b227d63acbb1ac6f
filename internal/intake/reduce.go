package intake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/envelope"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// reduce turns a change into its keys, or into nil if it concerns no model. The note is for its sender.
func (in *Intake) reduce(ctx context.Context, c envelope.Change) (signal *store.Signal, note string, err error) {
	policy := in.Store.Snapshot().Switches.Policy
	schema := cmp.Or(c.Schema, in.MySQL.Endpoint.Database)
	if c.Op == envelope.Nothing {
		return nil, "", nil
	}
	if err := in.awaitVisible(ctx, c.GTID); err != nil {
		return nil, "", err
	}
	if c.Op == envelope.Statement {
		in.MySQL.Forget()
		if dirtied := in.Catalog.Sweeps(stalesOf(c.SQL, schema), "a signal told of a statement that may have changed its rows", policy); len(dirtied) > 0 {
			signal = &store.Signal{Dirtied: dirtied}
		}
		return signal, "", nil
	}
	t, err := in.table(ctx, models.ParseTableName(c.Table, schema))
	switch {
	case err != nil || t == nil && c.Streamed:
		return nil, "", err
	case t == nil:
		return nil, "", models.Invalid("no model reads this table: " + models.Unknown("table", c.Table, in.watchedNames()))
	}
	signal = &store.Signal{ID: c.ID, Table: t.TableName}
	if c.Op == envelope.Truncate {
		signal.Dirtied = t.projection.AppendSweeps(nil, "a signal said that any row of "+t.String()+" may have changed", policy)
		return signal, "", nil
	}
	if err := t.nameKey(&c); err != nil {
		return nil, "", err
	}
	note, err = in.project(ctx, t, c, signal)
	return signal, note, err
}

// stalesOf returns the test for models that a statement may have made stale. A signal does not say
// what the schema was when it ran, so a write may have reached any table, and a new type be narrower.
func stalesOf(sql, schema string) func(*catalog.Model, models.TableName) bool {
	effect := sqltext.ParseEffect(sql, schema)
	if !effect.Rows {
		return effect.Stales
	}
	harmless := mysql.ChangesNothingCached(sqltext.ReadAccess(sql, schema, false))
	return func(m *catalog.Model, table models.TableName) bool { return !harmless || effect.Stales(m, table) }
}

var oneGTID = regexp.MustCompile(`^[0-9a-f-]{36}:[1-9]\d{0,17}$`)

// awaitVisible waits for a commit that a stream has read from this server's binlog, where it shows
// before other connections can see it.
func (in *Intake) awaitVisible(ctx context.Context, gtid string) error {
	if server := in.MySQL.Server(); !server.GTIDs || !strings.HasPrefix(gtid, server.Identity) || !oneGTID.MatchString(gtid) {
		return nil
	}
	if err := in.MySQL.AwaitVisible(ctx, gtid); err != nil {
		return fmt.Errorf("transaction %s: %w", gtid, err)
	}
	return nil
}

// nameKey moves a primary key that came without names into the change's image.
func (t *table) nameKey(c *envelope.Change) error {
	if len(c.PK) == 0 {
		return nil
	}
	if len(t.PrimaryKey()) != len(c.PK) {
		return models.Invalid(fmt.Sprintf(`"pk" does not fit the primary key of %s; give it as an object of columns and their values`, t))
	}
	image := envelope.Image{}
	into := &c.After
	if c.Op == envelope.Delete {
		into = &c.Before
	}
	for i, column := range t.PrimaryKey() {
		image[strings.ToLower(column)] = c.PK[i]
	}
	maps.Copy(image, *into)
	*into = image
	return nil
}

// project finds a change's keys, with the help of its row where the change alone cannot.
func (in *Intake) project(ctx context.Context, t *table, c envelope.Change, signal *store.Signal) (note string, err error) {
	deletes := c.Op == envelope.Delete
	image := c.After
	if deletes {
		image = c.Before
	}
	given := t.values(image)
	policy := in.Store.Snapshot().Switches.Policy
	id, identified := t.identify(image)
	var version keys.Value
	if t.versioned && identified {
		version = c.Version.Value(t.columns[len(t.columns)-1])
	}
	waits := version.Presence == keys.Present
	if c.Version.Given() && !waits {
		note = fmt.Sprintf("a version was not waited for: that takes a model of %s with a version_column, a value of its type, and the row's primary key", t)
	}
	var row []keys.Value
	if identified && (waits || !deletes && t.needsRow(given, c.Streamed)) {
		if row, err = in.find(ctx, id, t); err != nil {
			return "", err
		}
	}
	if deletes {
		signal.Dirtied = t.dirtied(nil, catalog.ChangeEvent{Before: given}, policy)
	} else {
		signal.Dirtied = t.written(c, given, row, policy)
	}
	if note == "" && !c.Streamed && slices.ContainsFunc(signal.Dirtied, isSweep) {
		note = t.misread(image)
	}
	if !waits || t.reached(row, version.Text, deletes) {
		return note, nil
	}
	// A row that is not there yet may still name the keys that the signal could not.
	known, unkeyed := models.Dirty{}, models.Dirty{}
	for _, dirtyKey := range signal.Dirtied {
		if isSweep(dirtyKey) && row == nil && len(c.Before) == 0 {
			unkeyed.Add(dirtyKey)
		} else {
			known.Add(dirtyKey)
		}
	}
	signal.Dirtied = slices.DeleteFunc(signal.Dirtied, func(dirtyKey models.DirtyKey) bool { return unkeyed[dirtyKey.Scope] != nil })
	signal.Waiting = &store.Waiting{
		Row: id, Version: version.Text, Deletes: deletes, Deadline: time.Now().Add(in.VersionWait).UTC(),
		Known: in.Catalog.Batch(known, models.Origin{}), Unkeyed: in.Catalog.Batch(unkeyed, models.Origin{}),
	}
	return note, nil
}

// misread says what is wrong with an image, if anything is.
func (t *table) misread(image envelope.Image) string {
	for _, name := range slices.Sorted(maps.Keys(image)) {
		if column, err := t.Column(name); err != nil {
			return err.Error()
		} else if column.Kind.NamesKeys() && image[name].Value(column).Presence == keys.Missing {
			return fmt.Sprintf("the value of %s.%s is not a %s; spell it as an entry does, with binary in base64 and a TIMESTAMP with its zone", t.Name, column.Name, column.Type)
		}
	}
	return ""
}

// find reads a row's columns. One that can never be read is like one that is not there.
func (in *Intake) find(ctx context.Context, id models.RowID, t *table) ([]keys.Value, error) {
	row, err := in.MySQL.Find(ctx, id, keys.Names(t.columns))
	if mysql.Permanent(err) {
		in.MySQL.ForgetTables(t.TableName)
		return nil, nil
	}
	return row, err
}

func (t *table) values(image envelope.Image) []keys.Value {
	values := make([]keys.Value, len(t.columns))
	for i, column := range t.columns {
		values[i] = image.Cell(column.Name).Value(column)
	}
	return values
}

// identify finds a unique index whose values the image has.
func (t *table) identify(image envelope.Image) (models.RowID, bool) {
	for _, index := range t.Indexes {
		id := models.RowID{Table: t.TableName, Columns: index.Columns}
		for _, name := range index.Columns {
			column, _ := t.Column(name) // a part that is an expression has no column, and no value
			if v := image.Cell(name).Value(column); v.Presence == keys.Present {
				id.Values = append(id.Values, v)
			}
		}
		if index.Unique && len(id.Values) == len(id.Columns) {
			return id, true
		}
	}
	return models.RowID{}, false
}

func (t *table) complete(values []keys.Value) bool {
	return !slices.ContainsFunc(values[:len(t.projection.Columns)], func(v keys.Value) bool { return v.Presence == keys.Missing })
}

// needsRow reports whether a value is missing, or may be spelled otherwise in the row: a service
// finds 'bob' by asking for 'Bob'.
func (t *table) needsRow(given []keys.Value, streamed bool) bool {
	return !t.complete(given) || !streamed && slices.ContainsFunc(t.columns, func(c keys.Column) bool { return c.Folds })
}

// written returns the keys of an insert or an update. row is nil if it was not looked up, or not found.
func (t *table) written(c envelope.Change, given, row []keys.Value, policy catalog.Policy) (dirtied []models.DirtyKey) {
	after := slices.Clone(given)
	for i := range row {
		if after[i].Presence == keys.Missing {
			after[i] = row[i]
		}
	}
	images := [][]keys.Value{after, row}
	if len(c.Before) > 0 {
		before := t.values(c.Before)
		for i, column := range t.columns {
			if cell := c.Before.Cell(column.Name); !cell.Given() || cell.Same(c.After.Cell(column.Name)) {
				before[i] = after[i]
			}
		}
		dirtied = t.dirtied(dirtied, catalog.ChangeEvent{Before: before, After: after}, policy)
		if c.Streamed && t.complete(given) && t.complete(before) {
			return dirtied
		}
		images = append(images, before)
	}
	// Which columns changed is not certain, so each image counts as an insert, which no watch skips.
	for _, image := range images {
		if image != nil {
			dirtied = t.dirtied(dirtied, catalog.ChangeEvent{After: image}, policy)
		}
	}
	return dirtied
}
