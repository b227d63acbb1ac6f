package sqltext

import (
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/unstale/unstale/models"
)

// Effect is what a statement that was logged as text may have done to cached values.
type Effect struct {
	// Verb is the statement's first word. The rest may hold secrets, and is never shown.
	Verb string
	// Rows says that it changed rows. Triggers and cascades were not logged either, so that any
	// table may have changed.
	Rows bool
	// Redefines says that it is DDL on a table or a view, and ForeignKeys that it may add, drop or
	// rename a foreign key or what that refers to.
	Redefines, ForeignKeys bool

	tables []models.TableName
	words  []string // of a statement that could not be parsed, and its default schema
}

// Affects reports whether a table, or any that fits it, may hold other values now.
func (e Effect) Affects(table models.TableName) bool {
	named := func(word string) bool { return table.Matches(models.TableName{Schema: table.Schema, Name: word}) }
	holds := func(word string) bool {
		return word == "" || table.Matches(models.TableName{Schema: word, Name: table.Name})
	}
	return e.Rows || slices.ContainsFunc(e.words, named) && slices.ContainsFunc(e.words, holds) || slices.ContainsFunc(e.tables, func(t models.TableName) bool {
		return table.Matches(t) || t.Name == "*" && table.Matches(models.TableName{Schema: t.Schema, Name: table.Name})
	})
}

var (
	harmlessVerbs = []string{"analyze", "begin", "commit", "flush", "grant", "install", "optimize", "release", "revoke", "rollback", "savepoint", "set", "uninstall", "xa"}
	ddlVerbs      = []string{"alter", "create", "drop", "rename", "repair", "truncate"}
	// The first of these words in a DDL statement says what it is about.
	tableObjects    = []string{"table", "tables", "view", "database", "schema"}
	harmlessObjects = []string{"user", "role", "index", "trigger", "event", "procedure", "function", "package", "sequence", "server", "tablespace", "instance", "library", "temporary"}
	harmlessAlters  = []ast.AlterTableType{
		ast.AlterTableAddConstraint, ast.AlterTableDropIndex, ast.AlterTableRenameIndex, ast.AlterTableIndexInvisible,
		ast.AlterTableLock, ast.AlterTableAlgorithm, ast.AlterTableForce, ast.AlterTableAlterColumn,
		ast.AlterTableAddPartitions, ast.AlterTableDropCheck, ast.AlterTableAlterCheck,
		ast.AlterTableEnableKeys, ast.AlterTableDisableKeys, ast.AlterTableOptimizePartition, ast.AlterTableRebuildPartition,
	}
	harmlessOptions = []ast.TableOptionType{
		ast.TableOptionComment, ast.TableOptionAutoIncrement, ast.TableOptionRowFormat, ast.TableOptionKeyBlockSize,
		ast.TableOptionStatsPersistent, ast.TableOptionStatsAutoRecalc, ast.TableOptionStatsSamplePages,
	}
)

// ParseEffect reads a statement from the binlog. schema is its connection's default.
func ParseEffect(sql, schema string) Effect {
	words := Words(sql)
	if len(words) > 1 && words[0] == "set" && words[1] == "statement" { // MariaDB's SET STATEMENT … FOR
		words = words[slices.Index(words, "for")+1:]
	}
	if len(words) == 0 {
		return Effect{}
	}
	e := Effect{Verb: strings.ToUpper(words[0])}
	if !slices.Contains(ddlVerbs, words[0]) {
		e.Rows = !slices.Contains(harmlessVerbs, words[0])
		return e
	}
	object := slices.IndexFunc(words, func(w string) bool { return slices.Contains(tableObjects, w) || slices.Contains(harmlessObjects, w) })
	// TRUNCATE needs no keyword before its table, and a view's definer may be called "user".
	if object >= 0 && slices.Contains(harmlessObjects, words[object]) && words[0] != "truncate" && !slices.Contains(words[:min(len(words), 16)], "view") {
		return e
	}
	e.Redefines = true
	e.ForeignKeys = slices.ContainsFunc(words, func(w string) bool { return w == "references" || w == "rename" || w == "change" || w == "foreign" })
	nodes, err := parse(sql)
	if err != nil || len(nodes) != 1 {
		e.words = append(words, schema)
		return e
	}
	switch n := nodes[0].(type) {
	case *ast.DropDatabaseStmt:
		e.tables = []models.TableName{{Schema: n.Name.O, Name: "*"}}
	case *ast.CreateViewStmt:
		e.tables = []models.TableName{tableName(n.ViewName, schema)}
	case *ast.CreateTableStmt:
		if n.Select != nil || slices.Contains(words[:min(len(words), 3)], "replace") {
			e.tables = []models.TableName{tableName(n.Table, schema)}
		}
	case *ast.AlterTableStmt:
		if slices.Contains(words[:2], "ignore") || slices.ContainsFunc(n.Specs, changesValues) {
			e.tables = tablesIn(n, schema)
		}
	default:
		e.tables = tablesIn(n, schema)
	}
	return e
}

func changesValues(spec *ast.AlterTableSpec) bool {
	switch spec.Tp {
	case ast.AlterTableOption:
		return slices.ContainsFunc(spec.Options, func(o *ast.TableOption) bool { return !slices.Contains(harmlessOptions, o.Tp) })
	case ast.AlterTableAddConstraint:
		return spec.Constraint.Tp == ast.ConstraintPrimaryKey // its columns become NOT NULL
	default:
		return !slices.Contains(harmlessAlters, spec.Tp)
	}
}

func tablesIn(root ast.Node, schema string) (tables []models.TableName) {
	walk(root, func(node ast.Node) {
		if t, ok := node.(*ast.TableName); ok {
			tables = append(tables, tableName(t, schema))
		}
	})
	return tables
}
