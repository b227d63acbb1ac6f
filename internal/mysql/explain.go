package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// CheckPlans warns of each query and lookup of m that no index serves.
func (s *Primary) CheckPlans(ctx context.Context, m *catalog.Model, problems *models.Problems) {
	check := func(field string, q *query, t *keys.Template) {
		if q == nil || len(q.params) == 0 { // without a parameter it is meant to read everything
			return
		}
		// EXPLAIN needs more grants than a view's SELECT does, and this is only advice.
		_ = s.each(ctx, "EXPLAIN FORMAT=TRADITIONAL "+q.sql, q.arguments(t, samples(t.Columns)), func(r *result) error {
			step := map[string]string{}
			for i, column := range r.columns {
				step[column.Name] = string(r.values[i].Text)
			}
			scans, derived := step["type"] == "ALL" || step["type"] == "index", strings.HasPrefix(step["table"], "<")
			if scans && !derived && step["possible_keys"] == "" {
				problems.Warn(m.Path(field), "each run reads all of %s; add an index on the columns that it is filtered or joined by", step["table"])
			}
			return nil
		})
	}
	plan := s.plans[m.Name]
	check("query", plan.query, m.Keys[0])
	for i, trigger := range m.Triggers[1:] {
		check(fmt.Sprintf("watch.%d.lookup", i), plan.lookups[i+1], trigger.Keys[0])
	}
}
