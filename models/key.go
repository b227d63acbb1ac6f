package models

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxKeySize is the longest key, in bytes, that is handled by name. A change to a longer one
// sweeps its model.
const MaxKeySize = 16 << 10

// maxSplits bounds the ways in which Parse tries to cut one key into values.
const maxSplits = 1000

// Parse returns the values that key was made from, if the template renders them back to the same
// bytes. A value behind a one-way filter is Missing.
func (t *Template) Parse(key string) ([]Value, bool) {
	rest, ok := strings.CutPrefix(key, t.prefix)
	if !ok {
		return nil, false
	}
	row, splits := make([]Value, len(t.Columns)), maxSplits
	return row, t.parse(0, rest, row, &splits)
}

func (t *Template) parse(i int, rest string, row []Value, splits *int) bool {
	if i == len(t.parts) {
		return rest == ""
	}
	p := &t.parts[i]
	if i == len(t.parts)-1 {
		text, ok := strings.CutSuffix(rest, p.suffix)
		return ok && t.read(i, text, row)
	}
	for end := 0; end <= len(rest) && *splits > 0; end++ {
		next := strings.Index(rest[end:], p.suffix)
		if next < 0 {
			break
		}
		end += next
		*splits--
		if t.read(i, rest[:end], row) && t.parse(i+1, rest[end+len(p.suffix):], row, splits) {
			return true
		}
	}
	return false
}

// read stores in row the value that part i renders as text, if there is one.
func (t *Template) read(i int, text string, row []Value) bool {
	p := &t.parts[i]
	if p.column < 0 {
		return true
	}
	plain := text
	if t.Encoded {
		var err error
		if plain, err = url.PathUnescape(text); err != nil {
			return false
		}
	}
	v := []byte(plain)
	if !p.shape.matches(v) {
		return false
	}
	if slices.ContainsFunc(t.parts[:i], func(o part) bool { return o.column == p.column }) && row[p.column].Presence == Present {
		v = row[p.column].Text
	} else {
		for _, f := range slices.Backward(p.filters) {
			if f.undo == nil {
				return true
			}
			var err error
			if v, err = f.undo(v); err != nil {
				return false
			}
		}
	}
	row[p.column] = Value{Present, v}
	var scratch [64]byte
	return t.Columns[p.column].spells(v, len(p.filters) > 0) && string(t.appendValue(scratch[:0], p, v)) == text
}

// spells reports whether v is the column's own spelling of a value. MySQL would take "01" for 1
// and "paid" for 'PAID', but no change would ever dirty such a key.
func (c *Column) spells(v []byte, filtered bool) bool {
	switch c.Kind {
	case Integer, Decimal:
		number := bytes.TrimPrefix(v, []byte("-"))
		padded := len(number) > 1 && number[0] == '0' && number[1] != '.'
		return len(number) > 0 && !padded && string(v) != "-0" && (filtered || kindShapes[c.Kind].matches(v))
	case Text:
		respelled := func(label string) bool { return strings.EqualFold(label, strings.TrimRight(string(v), " ")) }
		return utf8.Valid(v) && (filtered || slices.Contains(c.Labels, string(v)) || !slices.ContainsFunc(c.Labels, respelled))
	default:
		return true
	}
}

// Doubtful reports whether a key that parses might still be someone else's, because a free-text
// value holds the template's own separator: "user:bob:lock" fits "user:{name}".
func (t *Template) Doubtful(key string) bool {
	if !slices.ContainsFunc(t.parts, func(p part) bool { return p.shape[0].bytes == anyByte }) || t.IsPattern() {
		return false
	}
	text := t.prefix
	for _, p := range t.parts {
		text += p.suffix
	}
	separator, _ := utf8.DecodeLastRuneInString(t.prefix)
	if t.prefix == "" || unicode.IsLetter(separator) || unicode.IsDigit(separator) {
		separator = ':'
	}
	return strings.Count(key, string(separator)) > strings.Count(text, string(separator))
}
