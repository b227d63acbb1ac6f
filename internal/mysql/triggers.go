package mysql

import (
	"context"
	"slices"

	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// seesTriggers reports whether the user has TRIGGER on a table. Without it, MySQL lists none of the
// table's triggers, as if there were none. A grant through a role is not seen.
func (s *Primary) seesTriggers(ctx context.Context, table models.TableName) (bool, error) {
	settings, err := s.variables(ctx, "partial_revokes")
	if err != nil {
		return false, err
	}
	account := s.account(ctx)
	// Of the grants on patterns that fit the schema, MySQL uses one, so each must have it.
	rows, err := s.texts(ctx, `SELECT 1 FROM information_schema.user_privileges WHERE grantee = ? AND privilege_type = 'TRIGGER' AND ?
		UNION SELECT 1 FROM information_schema.table_privileges WHERE grantee = ? AND privilege_type = 'TRIGGER' AND table_schema = ? AND table_name = ?
		UNION SELECT MIN(granted) FROM (SELECT MAX(privilege_type = 'TRIGGER') AS granted FROM information_schema.schema_privileges
			WHERE grantee = ? AND ? LIKE table_schema GROUP BY table_schema) AS patterns`,
		account, settings["partial_revokes"] != "ON", account, table.Schema, table.Name, account, table.Schema)
	return slices.ContainsFunc(rows, func(row []string) bool { return row[0] == "1" }), err
}

// CheckTriggers warns of each schema of the models' whose triggers are hidden.
func (s *Primary) CheckTriggers(ctx context.Context, catalog catalog.Catalog, problems *models.Problems) {
	checked := map[string]bool{}
	for _, m := range catalog {
		tables, _ := s.Tables(ctx, m.MainTable) // Compile has reported a failure
		for _, table := range tables {
			if checked[table.Schema] {
				continue
			}
			checked[table.Schema] = true
			if visible, err := s.seesTriggers(ctx, table); err == nil && !visible {
				problems.Warn("mysql.url", "the triggers of %s are hidden, so a write there that is logged as a statement sweeps every model; if any tool makes such writes, run %s",
					table.Schema, s.Grant(ctx, "TRIGGER", sqltext.Quote(table.Schema)+".*"))
			}
		}
	}
}
