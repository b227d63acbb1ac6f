package propose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	maxPatterns = 500 // that are tried
	maxListed   = 20  // of those left alone
)

// Draft is the models that a sample suggests.
type Draft struct {
	Models []Model
	// Left are the patterns that got no model. A lone key is not listed: its name may be a secret.
	Left []string
}

// Model is a spec that has passed the checks of serve, and the sampled keys that it matches.
type Model struct {
	*catalog.Model
	Matches int
}

// Models drafts one model for each pattern that it recognises, or else one example.
func Models(ctx context.Context, primary *mysql.Primary, keys []string) (*Draft, error) {
	tables, err := readTables(ctx, primary)
	if err != nil {
		return nil, err
	}
	d := &Draft{}
	all := patterns(keys)
	for _, p := range all[:min(len(all), maxPatterns)] {
		if table, template, ok := p.guess(tables); ok {
			if m := d.compile(ctx, primary, table, template); m != nil && m.Fits(p.keys[0]) {
				d.Models = append(d.Models, Model{m, len(p.keys)})
				continue
			}
		}
		covered := slices.ContainsFunc(d.Models, func(m Model) bool { return m.Fits(p.keys[0]) })
		if !covered && len(p.keys) > 1 && len(d.Left) < maxListed {
			d.Left = append(d.Left, fmt.Sprintf("%q, %d keys", p.name, len(p.keys)))
		}
	}
	for _, table := range tables {
		if column := placeholder(table, number, identifiers(table, number)); len(d.Models) == 0 && len(table.Columns) > 0 {
			if m := d.compile(ctx, primary, table, "example:"+quoteBraces.Replace(table.Name)+":"+cmp.Or(column, "all")); m != nil {
				d.Models = append(d.Models, Model{Model: m})
			}
		}
	}
	if len(d.Models) == 0 {
		return nil, errors.New("the database has no table that this user can see; check the end of the MySQL URL, and GRANT SELECT")
	}
	return d, nil
}

func readTables(ctx context.Context, primary *mysql.Primary) (tables []*catalog.Table, err error) {
	names, err := primary.Tables(ctx, models.TableName{Schema: primary.Endpoint.Database, Name: "*"})
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		table, err := primary.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		if table.View == nil {
			tables = append(tables, table)
		}
	}
	return tables, nil
}

// compile returns nil if serve would refuse the model beside those so far.
func (d *Draft) compile(ctx context.Context, primary *mysql.Primary, table *catalog.Table, template string) *catalog.Model {
	var configured catalog.Catalog
	for _, m := range d.Models {
		configured = append(configured, m.Model)
	}
	var words []string
	for _, literal := range strings.FieldsFunc(template, func(r rune) bool { return r == ':' || r == '/' }) {
		if !strings.Contains(literal, "{") {
			words = append(words, letters.FindAllString(literal, -1)...)
		}
	}
	base := fmt.Sprintf("%.48s", strings.ToLower(cmp.Or(strings.Join(words, "-"), stem(table.Name), "model")))
	spec := catalog.Spec{Name: base, Table: table.Name, Key: []string{template}, Strategy: catalog.Invalidate}
	for i := 2; configured.Named(spec.Name) != nil; i++ {
		spec.Name = base + "-" + strconv.Itoa(i)
	}
	var problems models.Problems
	compiled := primary.Compile(ctx, []catalog.Spec{spec}, &problems)
	append(configured, compiled...).SeparateKeyspaces(&problems)
	if problems.Fatal() {
		return nil
	}
	return compiled[0]
}
