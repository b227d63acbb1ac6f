package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Schema remembers what information_schema has said. What it has returned never changes, so whatever
// is derived from a definition is good for as long as Table returns that same one.
type Schema struct {
	primary  *Primary
	began    time.Time
	cascades lazy[[]catalog.Cascade]
	names    byTable[[]models.TableName] // only AllTables
	matches  byTable[[]models.TableName]
	tables   byTable[*catalog.Table]
}

func newSchema(primary *Primary) *Schema { return &Schema{primary: primary, began: time.Now()} }

// Schema returns the current one.
func (s *Primary) Schema() *Schema { return s.schema.Load() }

// RecentSchema is Schema, but first forgets one that is older than maxAge.
func (s *Primary) RecentSchema(maxAge time.Duration) *Schema {
	if schema := s.Schema(); time.Since(schema.began) >= maxAge {
		s.schema.CompareAndSwap(schema, newSchema(s))
	}
	return s.Schema()
}

// Forget has the whole schema read again when it is next needed.
func (s *Primary) Forget() { s.schema.Store(newSchema(s)) }

// ForgetTables is Forget, for the existence and definitions of the tables that fit a name or a pattern.
// What is known of other tables, and of foreign keys, stays.
func (s *Primary) ForgetTables(pattern models.TableName) {
	schema := s.Schema()
	schema.names.forget(AllTables) // first, or a match could be made again from the old list
	schema.matches.forget(pattern)
	schema.tables.forget(pattern)
}

// ForgetTablesOf is ForgetTables for a model's own and watched tables. Its loads use no other definition.
func (s *Primary) ForgetTablesOf(m *catalog.Model) {
	for _, trigger := range m.Triggers {
		s.ForgetTables(trigger.Table)
	}
}

// expectSchema calls Forget if the epoch, which changes with each DDL statement, is not the last one seen.
func (s *Primary) expectSchema(epoch int64) {
	s.epochMu.Lock()
	defer s.epochMu.Unlock()
	if epoch != 0 && epoch != s.epoch {
		s.epoch = epoch
		s.Forget()
	}
}

// IsOwn reports whether a table is one of unstale's, whose changes dirty nothing.
func IsOwn(t models.TableName) bool { return strings.HasPrefix(t.Name, "unstale_") }

// AllTables matches every table.
var AllTables = models.TableName{Schema: "*", Name: "*"}

// Tables is that of the current Schema.
func (s *Primary) Tables(ctx context.Context, pattern models.TableName) ([]models.TableName, error) {
	return s.Schema().Tables(ctx, pattern)
}

// Table is that of the current Schema.
func (s *Primary) Table(ctx context.Context, name models.TableName) (*catalog.Table, error) {
	return s.Schema().Table(ctx, name)
}

// Tables lists the tables and views that fit a name or a pattern.
func (s *Schema) Tables(ctx context.Context, pattern models.TableName) ([]models.TableName, error) {
	return s.matches.of(pattern).get(func() ([]models.TableName, error) {
		names, err := s.names.of(AllTables).get(func() ([]models.TableName, error) { return s.primary.readTableNames(ctx) })
		if slices.Contains(names, pattern) {
			return []models.TableName{pattern}, nil
		}
		return slices.DeleteFunc(slices.Clone(names), func(t models.TableName) bool { return !pattern.Matches(t) }), err
	})
}

// Table returns a table's definition.
func (s *Schema) Table(ctx context.Context, name models.TableName) (*catalog.Table, error) {
	return s.tables.of(name).get(func() (*catalog.Table, error) { return s.primary.readTable(ctx, name) })
}

// Cascades is Primary.Cascades, remembered.
func (s *Schema) Cascades(ctx context.Context) ([]catalog.Cascade, error) {
	return s.cascades.get(func() ([]catalog.Cascade, error) { return s.primary.Cascades(ctx) })
}

func (s *Primary) readTableNames(ctx context.Context) (names []models.TableName, err error) {
	rows, err := s.texts(ctx, `SELECT table_schema, table_name FROM information_schema.tables
		WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1, 2`)
	if err != nil {
		return nil, fmt.Errorf("list tables: %w", err)
	}
	for _, row := range rows {
		if name := (models.TableName{Schema: row[0], Name: row[1]}); !IsOwn(name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// lazy is a value that is read when it is first needed, by one caller at a time, until that succeeds.
type lazy[T any] struct {
	mu    sync.Mutex
	known bool
	value T
}

func (l *lazy[T]) get(read func() (T, error)) (value T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known {
		l.value, err = read()
		l.known = err == nil
	}
	return l.value, err
}

// byTable has a lazy value for each table, so that one whose definition is locked delays no other.
type byTable[T any] struct {
	mu     sync.Mutex
	values map[models.TableName]*lazy[T]
}

func (b *byTable[T]) of(name models.TableName) *lazy[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.values == nil {
		b.values = map[models.TableName]*lazy[T]{}
	}
	if b.values[name] == nil {
		b.values[name] = &lazy[T]{}
	}
	return b.values[name]
}

func (b *byTable[T]) forget(pattern models.TableName) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.values, func(name models.TableName, _ *lazy[T]) bool { return pattern.Overlaps(name) })
}

func quoteTable(t models.TableName) string {
	return sqltext.Quote(t.Schema) + "." + sqltext.Quote(t.Name)
}

func quoteAll(names []string) []string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqltext.Quote(name)
	}
	return quoted
}
