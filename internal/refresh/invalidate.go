package refresh

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// invalidate deletes the application's own keys.
type invalidate struct {
	*Deps
	model *catalog.Model
}

func newInvalidate(d *Deps, m *catalog.Model) strategy { return invalidate{d, m} }

func (invalidate) chunkSize() int { return ChunkKeys }

func (v invalidate) refresh(ctx context.Context, targets models.Targets, o options) (results, error) {
	keys := targets.Keys()
	res := results{Outcome: models.Outcome{Deleted: len(keys)}}
	hits, err := v.Cache.Delete(ctx, keys)
	if err == nil && !o.again {
		v.Metrics.Count(v.model.Name, models.Counts{Deletes: int64(len(keys)), Hits: int64(hits)})
	}
	return res, err
}

// examine looks for the row where a key names one, and compares the fields that the model maps.
func (v invalidate) examine(ctx context.Context, names []string, full bool) ([]Finding, error) {
	findings, err := v.unverified(ctx, names)
	if err != nil {
		return nil, err
	}
	byKey := map[string]*Finding{}
	for i := range findings {
		if findings[i].Verdict == models.Unverified || full {
			byKey[findings[i].Key] = &findings[i]
		}
	}
	groups, _ := mysql.Parse(v.model, slices.Collect(maps.Keys(byKey)))
	for _, group := range groups {
		t := group.Template
		if checkable, err := v.MySQL.NamesOneRow(ctx, v.model, t); err != nil {
			return nil, err
		} else if !checkable {
			continue
		}
		columns := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(keys.Names(t.Columns), maps.Values(v.model.Compare)))))
		rows := make([]string, len(group.Names))
		err := v.MySQL.LoadRows(ctx, v.model, columns, group, func(i int, _, data []byte) error {
			rows[i] = string(data)
			return nil
		})
		if err != nil {
			return nil, err
		}
		for i, key := range group.Names {
			f := byKey[key]
			f.Truth = rows[i]
			if f.Verdict == models.Unverified {
				digest := sha256.Sum256([]byte(f.Cached + rows[i]))
				f.Verdict = v.judge(f.Cached, rows[i])
				f.Evidence = []string{string(digest[:])}
			}
		}
	}
	return findings, nil
}

func (v invalidate) judge(cached, row string) models.Verdict {
	if row == "" {
		return models.NoRow
	}
	verdict := models.Unverified
	for field, column := range v.model.Compare {
		have, found := jsonField(cached, strings.Split(field, "."))
		want, _ := jsonField(row, []string{column})
		if found && !alike(have, want) {
			return models.Stale
		} else if found {
			verdict = models.Fresh
		}
	}
	return verdict
}

func jsonField(text string, path []string) (string, bool) {
	for _, name := range path {
		var fields map[string]json.RawMessage
		if json.Unmarshal([]byte(text), &fields) != nil || fields[name] == nil {
			return "", false
		}
		text = string(fields[name])
	}
	return text, true
}

// alike compares two JSON values as an application may have spelled them: 199 is "199.00", true
// is 1, and a time may have any zone.
func alike(a, b string) bool {
	plain := func(text string) string {
		var value any
		_ = json.Unmarshal([]byte(text), &value) // it is a part of valid JSON
		switch v := value.(type) {
		case string:
			return v
		case bool:
			return map[bool]string{true: "1", false: "0"}[v]
		case float64:
			return text
		default:
			sorted, _ := json.Marshal(v)
			return string(sorted)
		}
	}
	eitherNumber := a[0] != '"' || b[0] != '"'
	a, b = plain(a), plain(b)
	number := func(text string) (*big.Rat, bool) {
		if len(text) > 100 || strings.Trim(text, "-.0123456789") != "" || !eitherNumber && !strings.Contains(a+b, ".") {
			return nil, false
		}
		return new(big.Rat).SetString(text)
	}
	if x, ok := number(a); ok {
		y, ok := number(b)
		return ok && x.Cmp(y) == 0
	}
	if x, ok := keys.ParseInstant(a); ok {
		y, ok := keys.ParseInstant(b)
		return ok && x.Equal(y)
	}
	return a == b
}
