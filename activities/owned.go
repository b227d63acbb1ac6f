package activities

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/unstale/unstale/internal/source"
	"github.com/unstale/unstale/models"
)

// owned drops the keys that are not the model's. One that merely fits a free-text placeholder, as
// "user:bob:lock" fits "user:{name}", is the model's only if unstale wrote it or a row names it.
func (a *Activities) owned(ctx context.Context, m *models.Model, keys []string) ([]string, error) {
	var doubtful []string
	keys = slices.DeleteFunc(keys, func(key string) bool {
		if !m.Fits(key) || strings.HasPrefix(key, models.OwnPrefix) {
			return true
		}
		if m.Doubtful(key) {
			doubtful = append(doubtful, key)
		}
		return m.Doubtful(key)
	})
	for chunk := range slices.Chunk(doubtful, rowStride) {
		ours, err := a.Cache.Written(ctx, chunk)
		if err != nil {
			return nil, err
		}
		named := map[string]bool{}
		groups, _ := source.Parse(m, chunk)
		for _, group := range groups {
			if m.Source.Name == "" || group.Template.OneWayFilter() != "" { // retired, or there is no telling
				continue
			}
			spelled, err := a.Source.Spellings(ctx, m, group)
			if err != nil && !source.Permanent(err) {
				return nil, err
			}
			maps.Copy(named, spelled)
		}
		for i, key := range chunk {
			if ours[i] || named[key] {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}
