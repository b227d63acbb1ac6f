package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/unstale/unstale/models"
)

// Definition is how a table's columns are defined.
type Definition struct {
	Collation string
	// Columns holds each by its name in lower case.
	Columns map[string]ColumnDefinition
}

// ColumnDefinition is a column's name as it is spelled, and the SQL that follows it.
type ColumnDefinition struct{ Name, SQL string }

// Definitions reads those of the tables that fit any of the patterns.
func (s *Primary) Definitions(ctx context.Context, patterns []models.TableName) (map[models.TableName]Definition, error) {
	definitions, asked := map[models.TableName]Definition{}, map[models.TableName]bool{}
	like := strings.NewReplacer("*", "%", "%", "|%", "_", "|_", "|", "||")
	for _, pattern := range patterns {
		if asked[pattern] {
			continue
		}
		asked[pattern] = true
		where, args := " WHERE table_schema = ? AND table_name = ?", []any{pattern.Schema, pattern.Name}
		if strings.Contains(pattern.String(), "*") {
			where, args = " WHERE table_schema LIKE ? ESCAPE '|' AND table_name LIKE ? ESCAPE '|'", []any{like.Replace(pattern.Schema), like.Replace(pattern.Name)}
		}
		rows, err := s.texts(ctx, `SELECT table_schema, table_name, '', table_collation, '', '', '' FROM information_schema.tables`+where+
			` UNION ALL SELECT table_schema, table_name, column_name, collation_name, column_type, is_nullable, UPPER(extra) FROM information_schema.columns`+where, append(args, args...)...)
		if err != nil {
			return nil, fmt.Errorf("read the columns of %s: %w", pattern, err)
		}
		for _, row := range rows {
			table, column, collation := models.TableName{Schema: row[0], Name: row[1]}, row[2], row[3]
			d, known := definitions[table]
			if !known {
				d.Columns = map[string]ColumnDefinition{}
			}
			if column == "" {
				d.Collation = collation
			} else {
				d.Columns[strings.ToLower(column)] = ColumnDefinition{column, columnSQL(row[4], collation, row[5] == "YES", row[6])}
			}
			definitions[table] = d
		}
	}
	return definitions, nil
}

// columnSQL spells all of a column's definition that bears on its values.
func columnSQL(columnType, collation string, nullable bool, extra string) string {
	definition := columnType
	if collation != "" {
		definition += " COLLATE " + collation
	}
	if strings.Contains(extra, " GENERATED") { // VIRTUAL or STORED
		return definition + " AS (1)"
	}
	if strings.Contains(extra, "AUTO_INCREMENT") {
		definition += " AUTO_INCREMENT"
	}
	if strings.Contains(extra, "INVISIBLE") {
		definition += " INVISIBLE"
	}
	if nullable {
		return definition + " NULL"
	}
	return definition + " NOT NULL"
}
