package mysql

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/deadline"
	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// errLocked says that a table is locked, so that MySQL cannot check SQL that reads it.
var errLocked = errors.New("a table is locked")

// A prober has MySQL check the models' SQL. A locked table must not keep the other models from
// starting, so it gives up on one.
type prober struct {
	primary *Primary
	// metLock shortens the later waits: many models may read the same table.
	metLock bool
}

// columns returns those of a query that gives no rows.
func (p *prober) columns(ctx context.Context, query string, args []any) ([]keys.Column, error) {
	probing := ctx
	if p.metLock {
		var cancel context.CancelFunc
		probing, cancel = context.WithTimeout(ctx, lockWait/5)
		defer cancel()
	}
	columns, err := p.primary.run(probing, query, [][]any{args}, func(int, *result) error { return nil })
	if number(err) == lockWaitTimeout || err != nil && deadline.Err(probing) != nil && deadline.Err(ctx) == nil {
		p.metLock = true
		return nil, errLocked
	}
	return columns, err
}

// check returns a query's columns, and finds out whether it unites, unless a passing fault prevents that.
func (p *prober) check(ctx context.Context, q *query, args []any) ([]keys.Column, error) {
	columns, err := p.columns(ctx, "SELECT * FROM ("+q.sql+"\n) AS q LIMIT 0", args)
	if Permanent(err) {
		q.unites.Store(new(false))
	}
	if err != nil {
		return nil, err
	}
	united, err := p.columns(ctx, q.union(2)+" LIMIT 0", slices.Concat(args, args))
	if err == nil || Permanent(err) {
		q.unites.Store(new(err == nil && slices.EqualFunc(columns, united[:min(len(columns), len(united))], func(a, b keys.Column) bool {
			return a.Name == b.Name && a.Kind == b.Kind && !strings.HasPrefix(a.Name, "Name_exp_") // what a long expression is renamed to
		})))
	}
	return columns, nil
}

func (c *compiler) probeTable(ctx context.Context, field string, q *query) {
	columns, err := c.prober.columns(ctx, q.sql, nil)
	if err != nil {
		c.refuseSQL(field, err)
	} else if _, err := scoreOf(columns[0].Kind, samples(columns[:1])[0]); c.model.Score != "" && err != nil {
		c.refuse("score", "%v", err)
	}
}

// probe has MySQL check a query without reading any rows, and returns its columns.
func (c *compiler) probe(ctx context.Context, field string, q *query, t *keys.Template) ([]keys.Column, bool) {
	columns, err := c.prober.check(ctx, q, q.arguments(t, samples(t.Columns)))
	if err != nil {
		c.refuseSQL(field, err)
		return nil, false
	}
	q.probed = true
	return columns, true
}

func (c *compiler) refuseSQL(field string, err error) {
	if errors.Is(err, errLocked) {
		c.problems.Warn(c.model.Path(field), "was not checked, because a table that it reads is locked; it runs all the same, and unstale doctor checks it once the lock is gone")
	} else if _, rest, unknown := strings.Cut(err.Error(), "Unknown column '"); unknown {
		name, _, _ := strings.Cut(rest, "'")
		var known []string
		for _, table := range c.tables {
			known = append(known, keys.Names(table.Columns)...)
		}
		c.refuse(field, "%s", models.Unknown("column", name[strings.LastIndexByte(name, '.')+1:], known))
	} else if strings.Contains(err.Error(), "sql: expected") {
		c.refuse(field, "has a ?; write a parameter as :column")
	} else {
		c.refuse(field, "%v", err)
	}
}

var sampleTexts = map[keys.Kind]string{
	keys.Integer: "1", keys.Decimal: "1", keys.Float: "1", keys.Time: "00:00:00",
	keys.Date: "2000-01-01", keys.DateTime: "2000-01-01T00:00:00", keys.Timestamp: "2000-01-01T00:00:00Z",
}

func samples(columns []keys.Column) []keys.Value {
	values := make([]keys.Value, len(columns))
	for i, column := range columns {
		values[i] = keys.TextValue(sampleTexts[column.Kind])
	}
	return values
}
