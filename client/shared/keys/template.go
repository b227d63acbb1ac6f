package keys

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// OwnPrefix starts every key that unstale keeps for itself.
const OwnPrefix = "unstale:"

// Wildcard stands for any text in a template, and in the patterns that such a template renders.
const Wildcard = "{*}"

// Template turns a row's values into a key, and a key back into them.
type Template struct {
	Source string
	// Columns are those that the template names, each once. Rows given to Append, and those that
	// Parse returns, are in this order.
	Columns []Column
	// Encoded templates percent-encode what would let two rows share a key.
	Encoded bool

	prefix string
	parts  []part
}

// A part is a placeholder and the literal text that follows it.
type part struct {
	column    int // into Template.Columns, or -1 for the wildcard
	filters   []filter
	suffix    string
	separator []byte // the first character of suffix
	shape     shape  // of the value after its filters
}

// reversible reports whether the part's text tells its value.
func (p *part) reversible() bool {
	return !slices.ContainsFunc(p.filters, func(f filter) bool { return f.undo == nil })
}

// endsWith reports whether the part's last filter has that name.
func (p *part) endsWith(filter string) bool {
	return len(p.filters) > 0 && p.filters[len(p.filters)-1].name == filter
}

// ColumnFinder resolves a column's name as a user spelled it.
type ColumnFinder func(name string) (Column, error)

// NewTemplate reads a template such as "order:{id}" or "user:{{{email|lower}}}:cart".
func NewTemplate(source string, encoded bool, find ColumnFinder) (*Template, error) {
	t := &Template{Source: source, Encoded: encoded}
	text := &t.prefix
	for rest := source; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			*text += rest[:1]
			rest = rest[2:]
		case rest[0] == '}':
			return nil, errors.New("a } closes nothing; write }} for a literal brace")
		case rest[0] == '{':
			fields := splitUnquoted(rest[1:], '}')
			if len(fields) == 1 {
				return nil, errors.New("a { is never closed; write {{ for a literal brace")
			}
			p, err := t.newPart(fields[0], find)
			if err != nil {
				return nil, err
			}
			t.parts = append(t.parts, p)
			text = &t.parts[len(t.parts)-1].suffix
			rest = rest[len(fields[0])+2:]
		default:
			*text += rest[:1]
			rest = rest[1:]
		}
	}
	for i := range t.parts {
		p := &t.parts[i]
		_, size := utf8.DecodeRuneInString(p.suffix)
		p.separator = []byte(p.suffix[:size])
		runsOn := size == 0 && i < len(t.parts)-1 || bytes.ContainsAny(p.separator, "%0123456789ABCDEF")
		if encoded && runsOn {
			return nil, errors.New("two rows could share this key; follow each placeholder with a separator such as ':'")
		}
	}
	return t, nil
}

func (t *Template) newPart(text string, find ColumnFinder) (part, error) {
	fields := splitUnquoted(text, '|')
	name := strings.TrimSpace(fields[0])
	if name == "*" {
		if t.IsPattern() || len(fields) > 1 {
			return part{}, errors.New("a key can have one {*}, with no filter")
		}
		return part{column: -1, shape: textShape}, nil
	}
	column, err := find(name)
	if err != nil {
		return part{}, err
	}
	if !column.Kind.NamesKeys() {
		return part{}, fmt.Errorf("%s is a %s column, which has no exact spelling; name a generated column of another type", column.Name, column.Kind)
	}
	p := part{column: slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == column.Name }), shape: kindShapes[column.Kind]}
	if p.column < 0 {
		p.column = len(t.Columns)
		t.Columns = append(t.Columns, column)
	}
	kind := column.Kind
	for _, field := range fields[1:] {
		f, err := parseFilter(field)
		if err != nil {
			return p, err
		}
		if len(f.kinds) > 0 && !slices.Contains(f.kinds, kind) {
			return p, fmt.Errorf("the filter %s takes %v, but {%s} is %s there; remove it", f.name, f.kinds, column.Name, kind)
		}
		p.filters = append(p.filters, f)
		p.shape = f.shape
		kind = Text
	}
	if p.shape == nil {
		p.shape = textShape
	}
	return p, nil
}

// Append appends the key for row, or returns false if a value that it needs is not present.
func (t *Template) Append(dst []byte, row []Value) ([]byte, bool) {
	dst = append(dst, t.prefix...)
	for i := range t.parts {
		p := &t.parts[i]
		if p.column < 0 {
			dst = append(dst, Wildcard...)
		} else if v := row[p.column]; v.Presence == Present {
			dst = t.appendValue(dst, p, v.Text)
		} else {
			return dst, false
		}
		dst = append(dst, p.suffix...)
	}
	return dst, true
}

func (t *Template) appendValue(dst []byte, p *part, v []byte) []byte {
	for i := range p.filters {
		v = p.filters[i].apply(v)
	}
	if !t.Encoded {
		return append(dst, v...)
	}
	for len(v) > 0 {
		switch {
		case v[0] == '%':
			dst = append(dst, "%25"...)
			v = v[1:]
		case len(p.separator) > 0 && bytes.HasPrefix(v, p.separator):
			for _, c := range p.separator {
				dst = fmt.Appendf(dst, "%%%02X", c)
			}
			v = v[len(p.separator):]
		default:
			dst = append(dst, v[0])
			v = v[1:]
		}
	}
	return dst
}

// IsPattern reports whether the template has a wildcard.
func (t *Template) IsPattern() bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.column < 0 })
}

// IsConstant reports whether the template is one key.
func (t *Template) IsConstant() bool { return len(t.parts) == 0 }

// Searchable reports whether MySQL can find the rows of a key by the values that it parses to.
func (t *Template) Searchable() bool {
	for i, c := range t.Columns {
		if t.Filtered(i, "lower") && !c.IgnoresCase {
			return false
		}
	}
	return t.OneWayFilter() == ""
}

// Boundless reports whether the template is free text and nothing else, and so fits any key.
func (t *Template) Boundless() bool {
	return !slices.ContainsFunc(t.shape(), func(a atom) bool { return a.bytes != anyByte })
}

// Prefix is the text that all the template's keys start with.
func (t *Template) Prefix() string { return t.prefix }

// Literals is the template's text, with a stand-in for each placeholder.
func (t *Template) Literals(standIn string) string {
	text := t.prefix
	for _, p := range t.parts {
		text += standIn + p.suffix
	}
	return text
}

// Filtered reports whether the filter with that name respells the column with that index.
func (t *Template) Filtered(column int, name string) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool {
		return p.column == column && slices.ContainsFunc(p.filters, func(f filter) bool { return f.name == name })
	})
}

// OneWayFilter names a filter that keeps a key from telling its values, or is empty.
func (t *Template) OneWayFilter() string {
	for _, p := range t.parts {
		for _, f := range p.filters {
			if f.undo == nil {
				return f.name
			}
		}
	}
	return ""
}

// Overlaps reports whether the two templates can name the same key, given their columns' types.
func (t *Template) Overlaps(o *Template) bool { return t.shape().meets(o.shape()) }

func (t *Template) shape() shape {
	out := literal(t.prefix)
	for _, p := range t.parts {
		value := p.shape
		if p.column >= 0 && len(p.filters) == 0 && len(t.Columns[p.column].Labels) > 0 {
			value = shape{{setOf(strings.Join(t.Columns[p.column].Labels, "")), true}}
		}
		for _, a := range value {
			// Percent-encoding makes one byte three, so an atom that it touches repeats.
			if t.Encoded && a.bytes.meets(setOf("%"+string(p.separator))) {
				a = atom{a.bytes.with(setOf("%0123456789ABCDEF")), true}
				if len(p.separator) == 1 {
					a.bytes = a.bytes.without(setOf(string(p.separator)))
				}
			}
			out = append(out, a)
		}
		out = append(out, literal(p.suffix)...)
	}
	return out
}

// Escaped renders the template from a key's values, with all but letters, digits and -._~ of each
// percent-encoded.
func (t *Template) Escaped(key *Template, row []Value) string {
	text := t.prefix
	for i := range t.parts {
		p := &t.parts[i]
		value := row[slices.Index(Names(key.Columns), t.Columns[p.column].Name)]
		text += strings.ReplaceAll(url.QueryEscape(string(t.appendValue(nil, p, value.Text))), "+", "%20") + p.suffix
	}
	return text
}

// Tells reports whether the template's keys give the value of the column with that name.
func (t *Template) Tells(column string) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return p.column >= 0 && t.Columns[p.column].Name == column && p.reversible() })
}
