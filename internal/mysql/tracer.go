package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/unstale/unstale/internal/sqltext"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// Tracer finds the tables that a statement can change: those that it names, and those that it
// reaches through views, triggers, stored routines and foreign keys. It remembers what it has read
// of the schema, so make a new one after DDL. It is not safe for concurrent use.
type Tracer struct {
	primary *Primary
	next    map[use]links
	// foreignKeys is nil until it is first needed.
	foreignKeys []catalog.Cascade
}

// A use is one thing that SQL does to one table or routine.
type use struct {
	kind useKind
	name models.TableName
	bare string // see sqltext.Call
}

type useKind int

const (
	reading useKind = iota
	inserting
	writing
	callingFunction
	callingProcedure
)

// links are the uses that one leads to.
type links struct {
	uses []use
	// hidden says that the grants hide some, or that they cannot be known.
	hidden bool
}

// Affected is the tables that a statement can change.
type Affected struct {
	// All says that they are not known.
	All    bool
	Tables []models.TableName
}

// Includes reports whether a table, or any that fits it, may have been changed.
func (r Affected) Includes(table models.TableName) bool {
	return r.All || slices.ContainsFunc(r.Tables, table.Matches)
}

// NewTracer returns a tracer that knows nothing yet.
func (s *Primary) NewTracer() *Tracer { return &Tracer{primary: s, next: map[use]links{}} }

// maxTraced bounds what a tracer remembers. Statements can name any number of temporary tables.
const maxTraced = 100_000

// Trace follows a statement through the schema as it is now. It also reports whether it had to read
// more of that.
func (t *Tracer) Trace(ctx context.Context, access sqltext.Access) (affected Affected, asked bool, err error) {
	if len(t.next) > maxTraced {
		clear(t.next)
	}
	start, seen := linksOf(access), map[use]bool{}
	if start.hidden {
		return Affected{All: true}, false, nil
	}
	for queue := start.uses; len(queue) > 0; queue = queue[1:] {
		u := queue[0]
		if seen[u] || isInert(u) {
			continue
		}
		seen[u] = true
		next, known := t.next[u]
		if !known {
			next, err = t.follow(ctx, u)
			if Permanent(err) {
				next = links{hidden: true}
			} else if err != nil {
				return Affected{}, asked, fmt.Errorf("find what a statement can change: %w", err)
			}
			t.next[u] = next
			asked = true
		}
		if next.hidden {
			return Affected{All: true}, asked, nil
		}
		if u.kind == inserting || u.kind == writing {
			affected.Tables = append(affected.Tables, u.name)
		}
		queue = append(queue, next.uses...)
	}
	return affected, asked, nil
}

// ChangesNothingCached reports, without reading the schema, whether a statement keeps to the
// server's own tables and unstale's.
func ChangesNothingCached(access sqltext.Access) bool {
	direct := linksOf(access)
	return !direct.hidden && !slices.ContainsFunc(direct.uses, func(u use) bool { return !isInert(u) })
}

// isInert reports whether a use is in one of the server's own schemas, or of a table of unstale's.
func isInert(u use) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, strings.ToLower(u.name.Schema)) ||
		u.kind < callingFunction && IsOwn(u.name) || strings.EqualFold(u.bare, "values")
}

func linksOf(access sqltext.Access) links {
	l := links{hidden: access.Unclear}
	for kind, tables := range [][]models.TableName{reading: access.Reads, inserting: access.Inserts, writing: access.Writes} {
		for _, table := range tables {
			l.uses = append(l.uses, use{kind: useKind(kind), name: table})
		}
	}
	for _, call := range access.Calls {
		u := use{callingFunction, call.Routine, call.Bare}
		if call.Procedure {
			u.kind = callingProcedure
		}
		l.uses = append(l.uses, u)
	}
	return l
}

func (l *links) add(other links) {
	l.uses = append(l.uses, other.uses...)
	l.hidden = l.hidden || other.hidden
}

func (t *Tracer) follow(ctx context.Context, u use) (links, error) {
	if u.kind == callingFunction || u.kind == callingProcedure {
		return t.followRoutine(ctx, u)
	}
	found, err := t.primary.texts(ctx, `SELECT table_type, UPPER(engine) FROM information_schema.tables WHERE table_schema = ? AND table_name = ?`, u.name.Schema, u.name.Name)
	switch {
	case err != nil || len(found) == 0: // hidden, temporary, or dropped since
		return links{hidden: true}, err
	case found[0][0] == "VIEW":
		return t.followView(ctx, u)
	case u.kind == reading:
		return links{}, nil
	case slices.Contains([]string{"MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT"}, found[0][1]): // their rows are other tables'
		return links{hidden: true}, nil
	}
	next, err := t.followTriggers(ctx, u.name)
	if err != nil || u.kind == inserting {
		return next, err
	}
	children, err := t.followForeignKeys(ctx, u.name)
	next.add(children)
	return next, err
}

// followView takes a write to a view for one to each of its tables.
func (t *Tracer) followView(ctx context.Context, u use) (links, error) {
	found, err := t.primary.texts(ctx, "SELECT view_definition FROM information_schema.views WHERE table_schema = ? AND table_name = ?", u.name.Schema, u.name.Name)
	if err != nil || len(found) == 0 || found[0][0] == "" {
		return links{hidden: true}, err
	}
	next := linksOf(sqltext.ReadAccess(found[0][0], u.name.Schema, false))
	for i := range next.uses {
		if next.uses[i].kind == reading {
			next.uses[i].kind = u.kind
		}
	}
	return next, nil
}

func (t *Tracer) followTriggers(ctx context.Context, table models.TableName) (next links, err error) {
	if visible, err := t.primary.seesTriggers(ctx, table); err != nil || !visible {
		return links{hidden: true}, err
	}
	names, err := t.primary.texts(ctx, "SELECT trigger_name FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?", table.Schema, table.Name)
	for i := 0; i < len(names) && err == nil; i++ {
		var body links
		body, err = t.followProgram(ctx, "TRIGGER", models.TableName{Schema: table.Schema, Name: names[i][0]})
		next.add(body)
	}
	return next, err
}

// followProgram reads a trigger or a routine as it was written. information_schema has its text
// with the quotes inside strings unescaped.
func (t *Tracer) followProgram(ctx context.Context, kind string, name models.TableName) (links, error) {
	rows, err := t.primary.pools.Load().show(ctx, "SHOW CREATE "+kind+" "+quoteTable(name))
	if err != nil || len(rows) == 0 || rows[0][2] == "" {
		return links{hidden: true}, err
	}
	mode, sql := rows[0][1], rows[0][2]
	next := linksOf(sqltext.ReadAccess(sql, name.Schema, strings.Contains(mode, "NO_BACKSLASH_ESCAPES")))
	next.hidden = next.hidden || strings.Contains(mode, "ORACLE") // where a call needs neither CALL nor parentheses
	// Its own name, in the heading, looks like a call.
	next.uses = slices.DeleteFunc(next.uses, func(u use) bool { return kind == "PROCEDURE" && u.kind == callingFunction && u.name == name })
	return next, nil
}

func (t *Tracer) followRoutine(ctx context.Context, u use) (links, error) {
	if u.kind == callingProcedure {
		return t.followProgram(ctx, "PROCEDURE", u.name)
	}
	stored, err := t.primary.texts(ctx, "SELECT 1 FROM information_schema.routines WHERE routine_type = 'FUNCTION' AND routine_schema = ? AND routine_name = ?", u.name.Schema, u.name.Name)
	if err != nil {
		return links{}, err
	}
	if len(stored) > 0 || u.bare == "" {
		return t.followProgram(ctx, "FUNCTION", u.name)
	}
	builtIn, err := t.primary.isBuiltIn(ctx, u.bare)
	return links{hidden: !builtIn}, err
}

// isBuiltIn reports whether a name before a parenthesis is a keyword or one of the server's own
// functions. It has a call prepared, and not run: only for other names does MySQL look in the schema.
func (s *Primary) isBuiltIn(ctx context.Context, name string) (bool, error) {
	_, err := s.run(ctx, "SELECT "+name+"()", nil, nil)
	const syntaxError, wrongArgumentCount, wrongArguments = 1064, 1582, 1583
	switch number(err) {
	case syntaxError, wrongArgumentCount, wrongArguments:
		return true, nil
	case 0:
		// The database of mysql.url may have a function of that name, and the statement's another.
		if err != nil {
			return false, err
		}
		stored, err := s.texts(ctx, "SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE() AND routine_name = ?", strings.Trim(name, "`"))
		return len(stored) == 0, err
	default:
		return false, err
	}
}

// followForeignKeys finds the tables that the actions of foreign keys change. A statement logs no
// rows for those on any version. A parent that is hidden may be the child of any table.
func (t *Tracer) followForeignKeys(ctx context.Context, parent models.TableName) (next links, err error) {
	if t.foreignKeys == nil {
		all, err := t.primary.foreignKeyActions(ctx)
		if err != nil {
			return next, err
		}
		t.primary.Forget()
		for i, key := range all {
			if visible, err := t.primary.Tables(ctx, key.Parent); err != nil {
				return next, err
			} else if len(visible) == 0 {
				all[i].Parent = AllTables
			}
		}
		t.foreignKeys = append([]catalog.Cascade{}, all...)
	}
	for _, key := range t.foreignKeys {
		if key.Parent.Matches(parent) {
			next.uses = append(next.uses, use{kind: writing, name: key.Child})
		}
	}
	return next, nil
}
