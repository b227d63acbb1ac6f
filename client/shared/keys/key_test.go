package keys

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Workers refuse a key that does not fit, and sweeps look for its row among its readings.
func TestEveryKeyThatARowNamesFitsAndHasThatReading(t *testing.T) {
	placeholders := []string{"{s}", "{z}", "{s|lower}", "{z|replace('a',':')}", "{n}", "{b|hex}", "{b|uuid}", "{s|md5}", "{at|date}", "{at}"}
	rapid.Check(t, func(t *rapid.T) {
		source := "k"
		for _, p := range rapid.SliceOfN(rapid.SampledFrom(placeholders), 1, 3).Draw(t, "placeholders") {
			source += rapid.SampledFrom([]string{":", "::", "", "a"}).Draw(t, "separator") + p
		}
		template := mustTemplate(t, source+rapid.SampledFrom([]string{"", ":x", ":{*}"}).Draw(t, "end"), false)
		var row []Value
		for _, c := range template.Columns {
			text := map[Kind]string{Integer: "-17", DateTime: "2027-01-02T03:04:05"}[c.Kind]
			if text == "" {
				text = rapid.StringOfN(rapid.RuneFrom([]rune("aA:1é{*}%")), 0, 8, -1).Draw(t, c.Name)
			}
			row = append(row, TextValue(text))
		}
		rendered, _ := template.Append(nil, row)
		name, key := string(rendered), string(rendered)
		if template.IsPattern() {
			key = strings.TrimSuffix(name, Wildcard) + "page:2"
		}
		require.True(t, template.Fits(key), "%s: %s", template.Source, key)
		require.True(t, slices.ContainsFunc(template.Readings(key, MaxKeySize), func(r Reading) bool { return r.Name == name }))
	})
}

func TestOnlyKeysWithoutFreeTextAreDistinctive(t *testing.T) {
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	table := append(slices.Clone(sampleColumns), Column{Name: "u", Kind: Text, Type: "char(36)"})
	for pair, want := range map[[2]string]bool{
		{"k:{n}", "k:7"}: true, {"k:{n}:{*}", "k:7:any"}: true, {"k:{at|date}", "k:2027-01-02"}: true, {"k:{b|uuid}", "k:" + uuid}: true,
		{"k:{u}", "k:" + uuid}: true, {"k:{state}", "k:PAID"}: true, {"k:{b|hex}", "k:0011223344556677"}: true, {"k:{s|md5}", "k:" + strings.Repeat("a", 32)}: true,
		{"k:{s}", "k:7"}: false, {"k:{s}", "k:" + uuid}: false, {"k:{u}", "k:online"}: false, {"k:{state}", "k:count"}: false,
		{"k:{b|hex}", "k:feed"}: false, {"k:{n}:{s}", "k:7:lock"}: false, {"k:{s}:{*}", "k:a:b"}: false, {"k:{n|replace('1','x')}", "k:max"}: false,
	} {
		template, err := NewTemplate(pair[0], false, table.find)
		require.NoError(t, err)
		require.Equal(t, want, template.Distinctive(template.Readings(pair[1], 1)[0]), pair)
	}
}
