package mysql

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// schemaCache holds what information_schema said, until a DDL statement may have changed it.
type schemaCache struct {
	mu     sync.Mutex
	epoch  int64
	loaded *schema
}

type schema struct {
	mu      sync.Mutex
	names   []models.TableName
	matches map[models.TableName][]models.TableName
	tables  map[models.TableName]*catalog.Table
}

func (c *schemaCache) expect(epoch int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if epoch != 0 && epoch != c.epoch {
		c.epoch, c.loaded = epoch, nil
	}
}

// current returns the schema, locked.
func (c *schemaCache) current() *schema {
	c.mu.Lock()
	if c.loaded == nil {
		c.loaded = &schema{matches: map[models.TableName][]models.TableName{}, tables: map[models.TableName]*catalog.Table{}}
	}
	loaded := c.loaded
	c.mu.Unlock()
	loaded.mu.Lock()
	return loaded
}

// Forget makes the next load read the schema again.
func (s *Primary) Forget() {
	s.schema.mu.Lock()
	defer s.schema.mu.Unlock()
	s.schema.loaded = nil
}

// IsOwn reports whether a table is one of unstale's, whose changes dirty nothing.
func IsOwn(t models.TableName) bool { return strings.HasPrefix(t.Name, "unstale_") }

// AllTables matches every table.
var AllTables = models.TableName{Schema: "*", Name: "*"}

// Tables lists the tables and views that fit a name or a pattern.
func (s *Primary) Tables(ctx context.Context, pattern models.TableName) ([]models.TableName, error) {
	schema := s.schema.current()
	defer schema.mu.Unlock()
	if found, ok := schema.matches[pattern]; ok {
		return found, nil
	}
	if schema.names == nil {
		rows, err := s.texts(ctx, `SELECT table_schema, table_name FROM information_schema.tables
			WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1, 2`)
		if err != nil {
			return nil, fmt.Errorf("list tables: %w", err)
		}
		for _, row := range rows {
			if name := (models.TableName{Schema: row[0], Name: row[1]}); !IsOwn(name) {
				schema.names = append(schema.names, name)
			}
		}
	}
	found := []models.TableName{pattern}
	if !slices.Contains(schema.names, pattern) {
		found = slices.DeleteFunc(slices.Clone(schema.names), func(t models.TableName) bool { return !pattern.Matches(t) })
	}
	schema.matches[pattern] = found
	return found, nil
}

var enumLabel = regexp.MustCompile(`'((?:[^']|'')*)'`)

// Table reads a table's definition.
func (s *Primary) Table(ctx context.Context, name models.TableName) (*catalog.Table, error) {
	schema := s.schema.current()
	defer schema.mu.Unlock()
	if t := schema.tables[name]; t != nil {
		return t, nil
	}
	const ofTable = " WHERE table_schema = ? AND table_name = ? "
	var answers [][][]string
	for _, query := range []string{
		"SELECT column_name, data_type, column_type, collation_name, extra FROM information_schema.columns" + ofTable + "ORDER BY ordinal_position",
		"SELECT index_name, column_name, non_unique FROM information_schema.statistics" + ofTable + "ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
		"SELECT view_definition FROM information_schema.views" + ofTable,
	} {
		rows, err := s.texts(ctx, query, name.Schema, name.Name)
		if err != nil {
			return nil, fmt.Errorf("read the definition of %s: %w", name, err)
		}
		answers = append(answers, rows)
	}
	t := &catalog.Table{TableName: name}
	for _, row := range answers[0] {
		column, collation := keys.Column{Name: row[0], Kind: kindOf(row[1]), Type: row[2]}, row[3]
		column.IgnoresCase = strings.HasSuffix(collation, "_ci")
		if row[1] == "enum" {
			for _, label := range enumLabel.FindAllStringSubmatch(row[2], -1) {
				column.Labels = append(column.Labels, strings.ReplaceAll(label[1], "''", "'"))
			}
		} else { // even most binary collations ignore trailing spaces
			column.Folds = collation != "" && !strings.HasSuffix(collation, "0900_bin") && !strings.HasSuffix(collation, "nopad_bin")
		}
		if t.Columns = append(t.Columns, column); strings.Contains(row[4], "INVISIBLE") {
			t.Invisible = append(t.Invisible, column.Name)
		}
	}
	for i, row := range answers[1] {
		if i == 0 || row[0] != answers[1][i-1][0] {
			t.Indexes = append(t.Indexes, catalog.Index{Unique: row[2] == "0"})
		}
		index := &t.Indexes[len(t.Indexes)-1]
		index.Columns = append(index.Columns, row[1])
	}
	if len(answers[2]) > 0 {
		t.View = &answers[2][0][0]
	}
	schema.tables[name] = t
	return t, nil
}

// Cascades lists the foreign keys whose actions change rows that the binlog does not show.
func (s *Primary) Cascades(ctx context.Context) ([]catalog.Cascade, error) {
	native, err := s.variables(ctx, "innodb_native_foreign_keys")
	if err != nil || native["innodb_native_foreign_keys"] == "OFF" { // from 9.6 they are logged, unless this is on
		return nil, err
	}
	return s.foreignKeyActions(ctx)
}

// foreignKeyActions lists the foreign keys that change rows of their tables.
func (s *Primary) foreignKeyActions(ctx context.Context) ([]catalog.Cascade, error) {
	rows, err := s.texts(ctx, `SELECT k.constraint_name, k.table_schema, k.table_name, k.referenced_table_schema, k.referenced_table_name,
			k.column_name, k.referenced_column_name, r.delete_rule, r.update_rule
		FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints r
			ON r.constraint_schema = k.constraint_schema AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
		WHERE k.referenced_table_name IS NOT NULL ORDER BY k.ordinal_position`)
	if err != nil {
		return nil, fmt.Errorf("list foreign keys: %w", err)
	}
	acts := func(rule string) bool { return rule != "RESTRICT" && rule != "NO ACTION" } // so does one that is hidden from this user
	byName := map[string]catalog.Cascade{}
	for _, row := range rows {
		name := strings.Join(row[:3], "\x00")
		if c := byName[name]; acts(row[7]) || acts(row[8]) {
			byName[name] = catalog.Cascade{
				Child: models.TableName{Schema: row[1], Name: row[2]}, ChildColumns: append(c.ChildColumns, row[5]),
				Parent: models.TableName{Schema: row[3], Name: row[4]}, ParentColumns: append(c.ParentColumns, row[6]),
				OnDelete: acts(row[7]), OnUpdate: acts(row[8]),
			}
		}
	}
	return slices.Collect(maps.Values(byName)), nil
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
