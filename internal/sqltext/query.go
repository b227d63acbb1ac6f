package sqltext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's own literals, in place of TiDB's

	"github.com/unstale/unstale/models"
)

// ErrNotReadOnly is returned for SQL that is anything but one plain SELECT.
var ErrNotReadOnly = errors.New("must be one SELECT, with no FOR UPDATE, FOR SHARE or INTO")

// Query is what a SELECT depends on.
type Query struct {
	Tables    []models.TableName
	Functions []string // in lower case
	Ordered   bool

	aliases map[string][]models.TableName
	tied    [][2]string // columns that are set equal to a parameter or a namesake; USING gives the qualifier *
	columns [][2]string // qualifier and name, which is * for all
	unnamed bool        // it may use columns that it does not name: it has a natural join, or was not parsed
}

func parse(sql string) (nodes []ast.StmtNode, err error) {
	defer func() {
		if r := recover(); r != nil { // the parser panics on some very long decimals
			err = fmt.Errorf("parse SQL: %v", r)
		}
	}()
	p := parser.New()
	p.EnableWindowFunc(true)
	nodes, _, err = p.Parse(sql, "", "")
	return nodes, err
}

// ParseQuery reads a SELECT whose parameters are positional. MySQL takes some that the parser does
// not, such as those with JSON_TABLE: there, every word that names one of tables counts as read.
func ParseQuery(sql, schema string, tables []models.TableName) (*Query, error) {
	q := &Query{aliases: map[string][]models.TableName{}}
	nodes, err := parse(sql)
	if err != nil {
		return q, q.guess(Words(sql), schema, tables)
	}
	if len(nodes) != 1 {
		return nil, ErrNotReadOnly
	}
	switch nodes[0].(type) {
	case *ast.SelectStmt, *ast.SetOprStmt:
	default:
		return nil, ErrNotReadOnly
	}
	var refused bool
	var named []string // by WITH
	walk(nodes[0], func(node ast.Node) {
		switch n := node.(type) {
		case *ast.CommonTableExpression:
			named = append(named, n.Name.L)
		case *ast.TableSource:
			if t, ok := n.Source.(*ast.TableName); ok {
				table := tableName(t, schema)
				// A name from WITH can hide a table that the query also reads, so that one still counts.
				if t.Schema.L != "" || !slices.Contains(named, t.Name.L) || slices.ContainsFunc(tables, table.Matches) {
					alias := cmp.Or(n.AsName.L, t.Name.L)
					q.Tables = append(q.Tables, table)
					q.aliases[alias] = append(q.aliases[alias], table)
				}
			}
		case *ast.SelectStmt:
			refused = refused || n.SelectIntoOpt != nil || n.LockInfo != nil && n.LockInfo.LockType != ast.SelectLockNone
		case *ast.Join:
			q.unnamed = q.unnamed || n.NaturalJoin
			for _, c := range n.Using {
				q.tied = append(q.tied, [2]string{"*", c.Name.L})
			}
		case *ast.BinaryOperationExpr:
			if n.Op == opcode.EQ {
				q.tie(n.L, n.R)
				q.tie(n.R, n.L)
			}
		case *ast.OrderByClause:
			q.Ordered = true
		case *ast.SelectField:
			if n.WildCard != nil {
				q.columns = append(q.columns, [2]string{n.WildCard.Table.L, "*"})
			}
		case *ast.ColumnName:
			q.columns = append(q.columns, [2]string{n.Table.L, n.Name.L})
		case *ast.FuncCallExpr:
			q.Functions = append(q.Functions, n.FnName.L)
		}
	})
	if refused {
		return nil, ErrNotReadOnly
	}
	return q, nil
}

func (q *Query) tie(side, other ast.ExprNode) {
	c, isColumn := side.(*ast.ColumnNameExpr)
	namesake, _ := other.(*ast.ColumnNameExpr)
	if _, isParameter := other.(ast.ParamMarkerExpr); isColumn && (isParameter || namesake != nil && namesake.Name.Name.L == c.Name.Name.L) {
		q.tied = append(q.tied, [2]string{c.Name.Table.L, c.Name.Name.L})
	}
}

// Ties reports whether the query plainly sets a table's column equal to a parameter, or to a column
// of the same name.
func (q *Query) Ties(table models.TableName, column string) bool {
	return slices.ContainsFunc(q.tied, func(c [2]string) bool {
		return strings.EqualFold(c[1], column) && (c[0] == "*" || slices.ContainsFunc(q.aliases[c[0]], table.Matches))
	})
}

func (q *Query) guess(words []string, schema string, tables []models.TableName) error {
	for i, w := range words {
		if i == 0 && w != "select" && w != "with" || w == "into" || i > 0 && words[i-1] == "for" && (w == "update" || w == "share") {
			return ErrNotReadOnly
		}
		q.columns = append(q.columns, [2]string{"", w})
	}
	for _, t := range tables {
		if slices.Contains(words, strings.ToLower(t.Name)) && (t.Schema == schema || slices.Contains(words, strings.ToLower(t.Schema))) {
			q.Tables = append(q.Tables, t)
		}
	}
	q.unnamed = true
	q.Functions = words
	q.Ordered = slices.Contains(words, "order")
	return nil
}

// Reads reports whether the query may read a column of a table.
func (q *Query) Reads(table models.TableName, column string) bool {
	return slices.ContainsFunc(q.columns, func(c [2]string) bool {
		tables := q.Tables
		if c[0] != "" {
			tables = q.aliases[c[0]]
		}
		return (c[1] == "*" || strings.EqualFold(c[1], column)) && slices.ContainsFunc(tables, table.Matches)
	})
}

// WouldRead reports whether the query's result may change when a table gains a column.
func (q *Query) WouldRead(table models.TableName, column string) bool {
	return q.Reads(table, column) || q.unnamed && slices.ContainsFunc(q.Tables, table.Matches)
}

func tableName(t *ast.TableName, schema string) models.TableName {
	return models.TableName{Schema: cmp.Or(t.Schema.O, schema), Name: t.Name.O}
}

type visitor func(ast.Node)

func (v visitor) Enter(n ast.Node) (ast.Node, bool) { v(n); return n, false }
func (v visitor) Leave(n ast.Node) (ast.Node, bool) { return n, true }

func walk(root ast.Node, visit func(ast.Node)) { root.Accept(visitor(visit)) }
