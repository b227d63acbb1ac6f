package sqltext

import (
	"strings"
	"unicode/utf8"

	"github.com/unstale/unstale/models"
)

// Access is the tables and routines that some SQL names. It may list more than the SQL uses, never fewer.
type Access struct {
	// Inserts are tables that only gain rows. Those in Writes may also have rows changed or deleted.
	Inserts, Writes []models.TableName
	Reads           []models.TableName
	Calls           []Call
	// Unclear says that the SQL may use anything.
	Unclear bool
}

// Call is a procedure, or a name before a parenthesis: a function, or else a keyword.
type Call struct {
	Routine   models.TableName
	Procedure bool
	// Bare is the name as it was written if no schema qualifies it, so that it may be built in.
	Bare string
}

// ReadAccess reads one statement, a view's SELECT, or all that creates a trigger or a routine. It
// goes by keywords, because the parser knows no stored programs. plainBackslashes says that the SQL
// ran under NO_BACKSLASH_ESCAPES.
func ReadAccess(sql, schema string, plainBackslashes bool) Access {
	if !utf8.ValidString(sql) && strings.Contains(sql, `\`) { // which in gbk or sjis can be half a character
		return Access{Unclear: true}
	}
	if plainBackslashes {
		sql = strings.ReplaceAll(sql, `\`, `\\`)
	}
	r := accessReader{terms: terms(sql), schema: schema, levels: []level{{}}}
	for i := 0; i < len(r.terms); {
		i = r.step(i)
	}
	return r.access
}

type accessReader struct {
	terms  termList
	schema string
	access Access
	levels []level // one for the statement, and one for each parenthesis that is open
}

type level struct {
	// list is where the tables of the list that is being read go, or nil outside such a list.
	list *[]models.TableName
	// fromList is where those after FROM go. It is nil where FROM is a function's, as in TRIM.
	fromList *[]models.TableName
	// tableNext says that a table comes next, and single that the list ends with it.
	tableNext, single bool
}

var (
	beforeTable = []string{"low_priority", "high_priority", "delayed", "ignore", "into", "table", "lateral", "{", "oj"}
	afterTables = []string{"set", "where", "group", "having", "order", "limit", "union", "into"}
)

// step reads what begins at term i, and returns the index of the next.
func (r *accessReader) step(i int) int {
	l := &r.levels[len(r.levels)-1]
	t := r.terms[i]
	previous, next := r.terms.at(i-1), r.terms.at(i+1)
	switch {
	case t.is("("):
		inner := level{}
		if l.tableNext { // a join in parentheses, or a derived table
			inner = level{list: l.list, tableNext: true}
		}
		l.tableNext = false
		r.levels = append(r.levels, inner)
	case t.is(")"):
		r.levels = r.levels[:max(len(r.levels)-1, 1)]
	case t.is(";"):
		r.levels = []level{{}}
	case t.is(","):
		l.tableNext = l.list != nil
	case previous.is(".", "@") && next.text != "(": // a column or a variable, whatever it is called
	case t.is("select"):
		*l = level{fromList: &r.access.Reads}
	case l.tableNext && t.is("with", "values", "dual"):
		*l = level{}
	case l.tableNext && t.is(beforeTable...):
	case l.tableNext:
		return r.table(i, l)
	case t.is("insert", "replace", "update", "delete", "table"):
		r.verb(i, l)
	case t.is("from") && l.fromList != nil, t.is("using") && l.fromList == &r.access.Writes && next.text != "(":
		l.list = l.fromList
		l.tableNext = true
	case t.is("join", "straight_join") && l.list != nil && !previous.is("for"):
		l.tableNext = true
	case t.is(afterTables...) && !previous.is("for"): // as in USE INDEX FOR ORDER BY
		l.list = nil
	case t.is("call"):
		routine, end := r.terms.qualifiedName(i+1, r.schema)
		r.access.Calls = append(r.access.Calls, Call{Routine: routine, Procedure: true})
		return end
	default:
		return r.function(i)
	}
	return i + 1
}

// verb reads a word that may begin a statement.
func (r *accessReader) verb(i int, l *level) {
	t := r.terms[i]
	previous := r.terms.at(i - 1)
	next := r.terms.at(i + 1)
	switch {
	case next.is("on"), previous.is("for") && l.fromList != nil: // a trigger's event, or SELECT … FOR UPDATE
	case previous.is("key"): // ON DUPLICATE KEY UPDATE changes rows of the table that is inserted into
		r.access.Writes = append(r.access.Writes, r.access.Inserts...)
		l.list = nil
	case t.is("update"):
		*l = level{list: &r.access.Writes, tableNext: true}
	case t.is("delete"):
		*l = level{fromList: &r.access.Writes}
	case next.is("("), previous.is("or"): // a string function, or CREATE OR REPLACE
	case t.is("table") && previous.is("create", "temporary"): // a new table leads to no other
	case t.is("insert"):
		*l = level{list: &r.access.Inserts, tableNext: true, single: true}
	case t.is("replace"), previous.is("into"): // the second is LOAD DATA's INTO TABLE
		*l = level{list: &r.access.Writes, tableNext: true, single: true}
	default:
		*l = level{list: &r.access.Reads, tableNext: true, single: true}
	}
}

func (r *accessReader) table(i int, l *level) int {
	name, end := r.terms.qualifiedName(i, r.schema)
	switch {
	case end == i:
		r.access.Unclear = true
		end++
	case r.terms[i].is("json_table") && r.terms.at(end).is("("):
	default:
		*l.list = append(*l.list, name)
	}
	l.tableNext = false
	if l.single {
		l.list = nil
	}
	return end
}

// function reads a name, which is a call if a parenthesis follows.
func (r *accessReader) function(i int) int {
	routine, end := r.terms.qualifiedName(i, r.schema)
	if end == i || !r.terms.at(end).is("(") {
		return i + 1
	}
	call := Call{Routine: routine}
	if end == i+1 && r.terms[i].kind == word {
		call.Bare = routine.Name
	} else if end == i+1 {
		call.Bare = Quote(routine.Name)
	}
	r.access.Calls = append(r.access.Calls, call)
	return end
}
