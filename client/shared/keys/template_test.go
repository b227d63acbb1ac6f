package keys

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var sampleColumns = columns{
	{Name: "n", Kind: Integer}, {Name: "m", Kind: Integer}, {Name: "s", Kind: Text}, {Name: "z", Kind: Text}, {Name: "b", Kind: Binary},
	{Name: "at", Kind: DateTime}, {Name: "state", Kind: Text, Labels: []string{"NEW", "PAID"}}, {Name: "f", Kind: Float},
}

type columns []Column

func (c columns) find(name string) (Column, error) {
	if i := slices.Index(Names(c), name); i >= 0 {
		return c[i], nil
	}
	return Column{}, errors.New("unknown column")
}

func mustTemplate(t require.TestingT, source string, encoded bool) *Template {
	template, err := NewTemplate(source, encoded, sampleColumns.find)
	require.NoError(t, err, source)
	return template
}

func anyTemplate(t *rapid.T, encoded bool) *Template {
	source := rapid.SampledFrom([]string{"", "k:", "k", "{{k}}:"}).Draw(t, "prefix")
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom([]string{"n", "m", "s", "z", "b|hex", "at"}), 0, 3, rapid.ID).Draw(t, "columns") {
		source += "{" + name + "}" + rapid.SampledFrom([]string{":", "-", "::", ":x", "/", "→", "}}"}).Draw(t, "separator")
	}
	return mustTemplate(t, strings.TrimSuffix(source, "/"), encoded)
}

func anyRow(t *rapid.T, template *Template) (row []Value) {
	for _, c := range template.Columns {
		row = append(row, TextValue(map[Kind]*rapid.Generator[string]{
			Integer:  rapid.Map(rapid.Int64Range(-30, 30), func(n int64) string { return strconv.FormatInt(n, 10) }),
			Text:     rapid.StringOfN(rapid.RuneFrom([]rune(":-%/x1→}{*2A")), 0, 5, -1),
			Binary:   rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 3), func(b []byte) string { return string(b) }),
			DateTime: rapid.Just("2024-06-01T12:00:00"),
		}[c.Kind].Draw(t, c.Name)))
	}
	return row
}

func render(template *Template, row []Value) string {
	key, _ := template.Append(nil, row)
	return string(key)
}

func TestAnEncodedKeyParsesBackToItsOwnRow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := anyTemplate(t, true)
		row := anyRow(t, template)
		parsed, ok := template.Parse(render(template, row))
		require.True(t, ok)
		for i := range row {
			require.Equal(t, string(row[i].Text), string(parsed[i].Text))
		}
	})
}

func TestARawKeyParsesToARowThatRendersIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := anyTemplate(t, false)
		key := render(template, anyRow(t, template))
		parsed, ok := template.Parse(key)
		require.True(t, ok)
		require.Equal(t, key, render(template, parsed))
	})
}

func TestTemplatesThatShareAKeyOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := anyTemplate(t, rapid.Bool().Draw(t, "a")), anyTemplate(t, rapid.Bool().Draw(t, "b"))
		require.True(t, a.Overlaps(a))
		if _, shared := b.Parse(render(a, anyRow(t, a))); shared {
			require.True(t, a.Overlaps(b) && b.Overlaps(a))
		}
	})
}

func TestOverlapsGoByTheColumnsTypes(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"u:{n}", "u:{n}:orders"}: false, {"u:{n}", "u:email:{s}"}: false, {"u:{n}", "u:{state}"}: false, {"u:{n}", "u:{b|uuid}"}: false,
		{"u:{s}:a", "u:{s}:b:a"}: false, {"u:{n}", "u:{s}"}: true, {"u:{s}", "u:{n}:orders"}: true, {"u:{n}", "u:7"}: true,
	} {
		require.Equal(t, want, mustTemplate(t, pair[0], true).Overlaps(mustTemplate(t, pair[1], true)), pair)
	}
}

func TestOnlyAValuesOwnSpellingParses(t *testing.T) {
	for source, keys := range map[string][]string{
		"k:{n}":       {"k:01", "k:+1", "k:-0", "k:-", "k:", "k:1 ", "k:1:lock", "k:%31"},
		"k:{s|lower}": {"k:Bob", "k:%", "k:%3a", "k:\xff"},
		"k:{b|hex}":   {"k:0A", "k:a"},
		"k:{state}":   {"k:paid", "k:PAID "},
		"k:{n}:{n}":   {"k:1:2"},
	} {
		for _, key := range keys {
			_, ok := mustTemplate(t, source, true).Parse(key)
			require.False(t, ok, key)
		}
	}
}

func TestBadTemplatesSayWhy(t *testing.T) {
	for source, why := range map[string]string{
		"k:{n": "never closed", "k:n}": "closes nothing", "k:{nn}": "unknown column", "k:{s|lowr}": "the filters are lower,", "k:{f}": "no exact spelling", "k:{n|lower}": "takes [text]",
		"k:{s|replace(a)}": "replace('old','new')", "k:{*}:{*}": "one {*}", "k:{s}{z}": "separator",
	} {
		_, err := NewTemplate(source, true, sampleColumns.find)
		require.ErrorContains(t, err, why, source)
	}
}

func FuzzTemplateAndKey(f *testing.F) {
	f.Add("k:{{{s|lower}}}:{n}-{b|uuid}", "k:{a%3A}:1-00", true)
	f.Add("{s}{z}{s|replace('a',\"}\")}{*}", "aaaaaaaaaaaaaaaa", false)
	f.Fuzz(func(t *testing.T, source, key string, encoded bool) {
		template, err := NewTemplate(source, encoded, sampleColumns.find)
		if err != nil {
			return
		}
		for _, reading := range template.Readings(key, 4) {
			template.Distinctive(reading)
		}
		if row, ok := template.Parse(key); ok && !template.IsPattern() && template.OneWayFilter() == "" {
			require.Equal(t, key, render(template, row))
		}
	})
}
