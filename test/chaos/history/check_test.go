package history

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	write := func(began, ended Instant, v int64) Write { return Write{Span{began, ended}, []Cell{{V: v}}} }
	saw := func(at Instant, v int64) Read { return Read{Span: Span{at, at + 1}, Cells: []Cell{{V: v}}} }
	with := func(r Read, change func(*Read)) Read {
		change(&r)
		return r
	}
	h := History{
		Writes:     []Write{write(0, 1, 1), write(10, 11, 2), write(30, 31, 3), write(32, Never, 4), write(70, 71, 0)},
		Syncs:      []Span{{2, 3}, {20, 25}, {40, 45}, {51, 53}, {55, 60}, {80, 85}},
		ModelSyncs: []ModelSync{{Span{12, 13}, "a"}},
		Rollbacks:  []Rollback{{Span{50, 52}, 26}},
	}
	for name, c := range map[string]struct {
		reads []Read
		want  []Rule
	}{
		"old until a sync answers":     {[]Read{saw(24, 1)}, nil},
		"old after it":                 {[]Read{saw(26, 1)}, []Rule{EarlySync}},
		"old after its model's sync":   {[]Read{with(saw(14, 1), func(r *Read) { r.Model = "a" })}, []Rule{EarlySync}},
		"old after another model's":    {[]Read{with(saw(14, 1), func(r *Read) { r.Model = "b" })}, nil},
		"before it was written":        {[]Read{saw(5, 2)}, []Rule{Invented}},
		"backwards":                    {[]Read{saw(12, 2), saw(14, 1)}, []Rule{Backwards}},
		"the primary, then the cache":  {[]Read{with(saw(12, 2), func(r *Read) { r.Unordered = true }), saw(14, 1)}, nil},
		"within the bound":             {[]Read{with(saw(15, 1), func(r *Read) { r.Bound = 5 })}, nil},
		"past it":                      {[]Read{with(saw(17, 1), func(r *Read) { r.Bound = 5 })}, []Rule{PastBound}},
		"a write that got no answer":   {[]Read{saw(46, 3), saw(48, 4)}, nil},
		"rolled back":                  {[]Read{saw(46, 3), saw(58, 2)}, nil},
		"older than the copy":          {[]Read{saw(58, 1)}, []Rule{EarlySync}},
		"rolled back and not repaired": {[]Read{saw(61, 2)}, []Rule{EarlySync}},
		"a wrong member":               {[]Read{with(saw(26, 1), func(r *Read) { r.Parity = true })}, []Rule{EarlySync}},
		"a deleted row at the end":     {[]Read{with(saw(90, 3), func(r *Read) { r.Final = true })}, []Rule{Stale}},
	} {
		var broken []Rule
		h.Reads = c.reads
		for _, v := range Check(h).Violations {
			broken = append(broken, v.Rule)
		}
		require.Equal(t, c.want, broken, name)
	}
}
