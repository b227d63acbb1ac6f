package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/unstale/unstale/models"
)

// sampleSize is about how many names of keys doctor and init read.
const sampleSize = 100_000

// Examine adds the checks that only doctor runs. serve finds the same faults of the state by using it.
func (s *Servers) Examine(ctx context.Context) {
	s.loadAPITLS()
	if s.Config.State.URL.Scheme != "" {
		if _, err := s.openStore(ctx); err != nil {
			s.Problems.Add("state.url", "%v", err)
		}
	}
	if s.Source != nil && s.Config.Sources.Binlog {
		s.checkCascades(ctx)
	}
	for _, m := range s.Catalog {
		s.Source.CheckPlans(ctx, m, &s.Problems)
	}
	if s.Cache != nil {
		s.checkTemplates(ctx)
	}
}

// checkTemplates looks for the keys that applications fill. A misspelled template fails in silence
// otherwise: its deletes all succeed.
func (s *Servers) checkTemplates(ctx context.Context) {
	keys, _ := s.Cache.Sample(ctx, sampleSize) // checkRedis has reported a scan that fails
	for _, m := range s.Catalog {
		for i, t := range m.Keys {
			fits := func(key string) bool { _, ok := t.Parse(key); return ok }
			if m.Strategy == models.Invalidate && len(keys) > 0 && !slices.ContainsFunc(keys, fits) {
				s.Problems.Warn(m.Path(fmt.Sprintf("key.%d", i)), "%q matches none of the %d keys sampled from Redis; check the application's prefix, and the database in redis.url", t.Source, len(keys))
			}
		}
	}
}

// checkCascades projects a change to each parent row, to see which models it would sweep.
func (s *Servers) checkCascades(ctx context.Context) {
	cascades, err := s.Source.Cascades(ctx)
	if err != nil {
		s.Problems.Warn("mysql.url", "%v", err)
	}
	warned := map[[2]string]bool{}
	for _, c := range cascades {
		p := s.Catalog.Project(c.Parent, cascades)
		if p == nil {
			continue
		}
		image := func(text string) []models.Value {
			return slices.Repeat([]models.Value{models.TextValue(text)}, len(p.Columns))
		}
		hits := p.Append(nil, models.ChangeEvent{Before: image("1")}, models.Switches{}.Policy)
		for _, hit := range p.Append(hits, models.ChangeEvent{Before: image("1"), After: image("2")}, models.Switches{}.Policy) {
			if pair := [2]string{hit.Scope.Model, c.Parent.String()}; hit.Scope.Reach == models.Whole && !warned[pair] {
				warned[pair] = true
				s.Problems.Warn("models."+hit.Scope.Model, "a foreign key may cascade from %s without logging its rows, so a delete or a change of key there sweeps this model; if those are frequent, use RESTRICT and delete the child rows first, or upgrade to MySQL 9.6", c.Parent)
			}
		}
	}
}
