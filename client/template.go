package client

import (
	"fmt"

	"github.com/unstale/unstale/client/shared/keys"
)

// Template spells the keys of a model that unstale fills, such as upsert and rebuild. Those
// percent-encode each value's % and the separator that follows it. The keys of an invalidate model
// are not encoded: build them as the application always has.
type Template struct{ template *keys.Template }

// ParseTemplate reads a model's key as the config has it, such as "stock:{shop}:{sku}". Every column
// is taken for text, so apply a filter for another type yourself, and leave it out.
func ParseTemplate(source string) (Template, error) {
	t, err := keys.NewTemplate(source, true, func(name string) (keys.Column, error) {
		return keys.Column{Name: name, Kind: keys.Text}, nil
	})
	if err != nil {
		return Template{}, fmt.Errorf("key %q: %w", source, err)
	}
	return Template{t}, nil
}

// MustTemplate is ParseTemplate for a constant. It panics on an error.
func MustTemplate(source string) Template {
	t, err := ParseTemplate(source)
	if err != nil {
		panic(err)
	}
	return t
}

// Key returns the key for these values, spelled as MySQL prints them, in the order in which the
// template first names their columns. It panics unless there is one for each column.
func (t Template) Key(values ...string) string {
	if len(values) != len(t.template.Columns) {
		panic(fmt.Sprintf("key %q takes %d values, not %d", t.template.Source, len(t.template.Columns), len(values)))
	}
	row := make([]keys.Value, len(values))
	for i, value := range values {
		row[i] = keys.Value{Presence: keys.Present, Text: []byte(value)}
	}
	key, _ := t.template.Append(make([]byte, 0, 64), row)
	return string(key)
}
