package mysql

import (
	"context"
	"slices"
	"strconv"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models/catalog"
)

func memberSelection(m *catalog.Model, t *keys.Template) selection {
	score := "0"
	if m.Score != "" {
		score = "(" + m.Score + "\n)"
	}
	return selection{columns: slices.Concat([]string{score}, quoteAll(keys.Names(m.MemberTemplate.Columns)), quoteAll(keys.Names(t.Columns)))}
}

// LoadMembers loads each key's members with their scores. With only, it looks for just those
// members of each key. A member that several rows give has the highest of their scores, and a row
// whose score is NULL gives none.
func (s *Primary) LoadMembers(ctx context.Context, m *catalog.Model, parsed Keys, only [][][]keys.Value) ([]map[string]float64, error) {
	sel, t := memberSelection(m, parsed.Template), parsed.Template
	rows, templates := parsed.Values, []*keys.Template{t}
	if only != nil {
		rows = nil
		templates = append(templates, m.MemberTemplate)
		for i, members := range only {
			for _, member := range members {
				rows = append(rows, slices.Concat(parsed.Values[i], member))
			}
		}
	}
	find := parsed.finder()
	loaded := make([]map[string]float64, len(parsed.Names))
	total := 0
	take := func(r *result) error {
		i, found := find(r.last(len(t.Columns)))
		member, named := m.MemberTemplate.Append(nil, r.values[1:])
		if !found || !named || r.values[0].Presence == keys.Null {
			return nil
		}
		score, err := scoreOf(r.columns[0].Kind, r.values[0])
		if err != nil {
			return err
		}
		if loaded[i] == nil {
			loaded[i] = map[string]float64{}
		}
		if last, repeated := loaded[i][string(member)]; repeated {
			score = max(score, last)
		} else {
			total++
		}
		if total > s.limits.Members { // among several keys, the caller narrows it down
			return faultf("the collection has more members than limits.members, %d", s.limits.Members)
		}
		loaded[i][string(member)] = score
		return nil
	}
	for chunk := range slices.Chunk(rows, 2000) { // a statement takes 65,535 parameters
		sel.where, sel.args = condition(chunk, templates...)
		if err := s.selectRows(ctx, m, sel, take); err != nil {
			return nil, err
		}
	}
	return loaded, nil
}

// scoreOf reads a number, or a time as seconds since 1970 in UTC.
func scoreOf(kind keys.Kind, v keys.Value) (float64, error) {
	if kind == keys.Date || kind == keys.DateTime || kind == keys.Timestamp {
		t, _ := keys.ParseInstant(string(v.Text)) // a zero date sorts first
		return float64(t.UnixMicro()) / 1e6, nil
	}
	score, err := strconv.ParseFloat(string(v.Text), 64)
	if err != nil {
		return 0, faultf("the score is %s, not a number or a time", kind)
	}
	return score, nil
}
