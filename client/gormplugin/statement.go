package gormplugin

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// A statement is one write. Its rows are read from MySQL before and after it: gorm's own values
// say nothing of the old row, or of the rows that a condition selects.
type statement struct {
	db           *gorm.DB
	key, columns []string // the columns begin with the key's
}

// beforeKey is where a statement's old rows are kept between its two callbacks.
const beforeKey = "unstale:before"

func newStatement(db *gorm.DB, table Table) *statement {
	key := table.PrimaryKey
	if model := db.Statement.Schema; len(key) == 0 && model != nil {
		key = model.PrimaryFieldDBNames
	}
	if len(key) == 0 {
		key = []string{"id"}
	}
	others := slices.DeleteFunc(slices.Clone(table.Columns), func(c string) bool { return slices.Contains(key, c) })
	return &statement{db, key, slices.Concat(key, others)}
}

func (s *statement) session() *gorm.DB {
	return s.db.Session(&gorm.Session{NewDB: true, SkipHooks: true})
}

// keysOf lists the primary keys that are set in a model, or in a slice of them.
func (s *statement) keysOf(value reflect.Value) [][]any {
	model := s.db.Statement.Schema
	if model == nil || !value.IsValid() {
		return nil
	}
	t := value.Type()
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Array {
		t = t.Elem()
	}
	var fields []*schema.Field
	for _, name := range s.key {
		fields = append(fields, model.LookUpField(name))
	}
	if t != model.ModelType || slices.Contains(fields, nil) {
		return nil
	}
	_, keys := schema.GetIdentityFieldValuesMap(s.db.Statement.Context, value, fields)
	return keys
}

func (s *statement) keyIn(keys [][]any) clause.Expression {
	column, values := schema.ToQueryValues(clause.CurrentTable, s.key, keys)
	return clause.IN{Column: column, Values: values}
}

// lock reads the rows that an update or a delete is about to change.
func (s *statement) lock() error {
	var conditions []clause.Expression
	stmt := s.db.Statement
	if where, ok := stmt.Clauses["WHERE"].Expression.(clause.Where); ok {
		conditions = slices.Clone(where.Exprs)
	}
	if keys := s.keysOf(reflect.ValueOf(stmt.Model)); len(keys) > 0 {
		conditions = append(conditions, s.keyIn(keys))
	}
	if len(conditions) == 0 && !s.db.AllowGlobalUpdate { // gorm refuses it
		return nil
	}
	before, err := s.read(conditions...)
	s.db.InstanceSet(beforeKey, before)
	return err
}

// beforeCreate reads the rows that an upsert may overwrite. It first finds which are there: locking
// the gap of one that is not would deadlock two inserts.
func (s *statement) beforeCreate() error {
	if conflict, ok := s.db.Statement.Clauses["ON CONFLICT"].Expression.(clause.OnConflict); !ok || conflict.DoNothing {
		return nil
	}
	var present [][]any
	for chunk := range slices.Chunk(s.keysOf(s.db.Statement.ReflectValue), chunkSize) {
		found, err := s.scan(s.query(s.keyIn(chunk)))
		if err != nil {
			return err
		}
		present = append(present, s.keysIn(found)...)
	}
	before, err := s.readKeys(present)
	s.db.InstanceSet(beforeKey, before)
	return err
}

func (s *statement) afterCreate() error {
	keys := s.keysOf(s.db.Statement.ReflectValue)
	return s.after(keys, len(keys) == 0, false)
}

func (s *statement) afterUpdate() error {
	return s.after(s.keysIn(s.before()), false, false)
}

func (s *statement) afterDelete() error {
	return s.after(s.keysIn(s.before()), false, true)
}

func (s *statement) before() []*image {
	kept, _ := s.db.InstanceGet(beforeKey)
	before, _ := kept.([]*image)
	return before
}

// after reads the rows again, which a soft delete leaves there, and signals them.
func (s *statement) after(keys [][]any, keysUnknown, deletes bool) error {
	if s.db.RowsAffected == 0 {
		return nil
	}
	after, err := s.readKeys(keys)
	if err != nil {
		return err
	}
	table := s.db.Statement.Table
	old := map[string]*image{}
	name := func(i *image) string { return fmt.Sprintf("%#v", i.values[:len(s.key)]) }
	for _, row := range s.before() {
		old[name(row)] = row
	}
	var signals []signal
	for _, row := range after {
		signals = append(signals, signal{Table: table, Op: "upsert", Before: old[name(row)], After: row})
		delete(old, name(row))
	}
	for _, row := range s.before() {
		if old[name(row)] != nil {
			signals = append(signals, signal{Table: table, Op: "delete", Before: row})
		}
	}
	// A primary key has changed or was never known, or a row came to fit the condition meanwhile.
	// An upsert counts a row twice.
	if keysUnknown || !deletes && len(after) < len(keys) || s.db.RowsAffected > int64(len(keys)+s.overwrites()) {
		signals = append(signals, signal{Table: table, Op: "truncate"})
	}
	return s.emit(signals)
}

func (s *statement) overwrites() int {
	if _, upserts := s.db.Statement.Clauses["ON CONFLICT"]; upserts {
		return len(s.before())
	}
	return 0
}

func (s *statement) keysIn(rows []*image) [][]any {
	keys := make([][]any, len(rows))
	for i, row := range rows {
		keys[i] = row.values[:len(s.key)]
	}
	return keys
}

func (s *statement) readKeys(keys [][]any) (rows []*image, err error) {
	for chunk := range slices.Chunk(keys, chunkSize) {
		found, err := s.read(s.keyIn(chunk))
		if err != nil {
			return nil, err
		}
		rows = append(rows, found...)
	}
	return rows, nil
}

// read locks the rows, as the write does: a plain read would give those of the transaction's snapshot.
func (s *statement) read(conditions ...clause.Expression) ([]*image, error) {
	return s.scan(s.query(conditions...).Clauses(clause.Locking{Strength: "UPDATE"}))
}

func (s *statement) query(conditions ...clause.Expression) *gorm.DB {
	stmt := s.db.Statement
	query := s.session().Unscoped().Table(stmt.Table)
	query.Statement.TableExpr = stmt.TableExpr
	if stmt.Schema != nil {
		query = query.Model(reflect.New(stmt.Schema.ModelType).Interface())
	}
	var selected clause.Select
	for _, name := range s.columns {
		selected.Columns = append(selected.Columns, clause.Column{Name: name})
	}
	if len(conditions) > 0 {
		query = query.Clauses(clause.Where{Exprs: conditions})
	}
	return query.Clauses(selected)
}
