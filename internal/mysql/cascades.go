package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Cascades lists the foreign keys whose actions change rows that the binlog does not show. It asks
// MySQL each time, and Schema.Cascades only once.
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
