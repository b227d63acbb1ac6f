package keys

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxKeySize is the longest key, in bytes, that is handled by name. A change to a longer one
// sweeps its model.
const MaxKeySize = 16 << 10

// maxSplits bounds the ways in which one key is cut into values.
const maxSplits = 2 * MaxKeySize

// A Reading is one way to cut a key into a template's values. There can be several where a text
// value holds the character that follows it in the template.
type Reading struct {
	// Values are in the order of Template.Columns. One behind a one-way filter is Missing.
	Values []Value
	// Name is what a row with these values dirties: the key or, for a pattern, the key with
	// Wildcard in place of the text that it stood for.
	Name string
}

// Parse returns the values that key was made from, if the template renders them back to the same
// bytes. Of several readings it gives the first.
func (t *Template) Parse(key string) ([]Value, bool) {
	if !strings.HasPrefix(key, t.prefix) {
		return nil, false
	}
	r := keyReader{Template: t, key: key, row: make([]Value, len(t.Columns)), splitsLeft: maxSplits}
	return r.row, r.from(0, len(t.prefix))
}

// Fits reports whether the template can give a key.
func (t *Template) Fits(key string) bool {
	_, ok := t.Parse(key)
	return ok
}

// Readings returns the first readings of a key, at most limit of them.
func (t *Template) Readings(key string, limit int) []Reading {
	if !strings.HasPrefix(key, t.prefix) {
		return nil
	}
	r := keyReader{Template: t, key: key, row: make([]Value, len(t.Columns)), splitsLeft: maxSplits, wanted: limit}
	r.from(0, len(t.prefix))
	return r.readings
}

// A keyReader searches for the readings of one key.
type keyReader struct {
	*Template
	key        string
	row        []Value
	wildcard   [2]int // the start and end of its text in the key
	splitsLeft int
	wanted     int // readings; with none, the search ends at the first, which is in row
	readings   []Reading
}

// from reads the key from an offset on as the parts from i on. It reports whether the search is over.
func (r *keyReader) from(i, start int) bool {
	if i == len(r.parts) {
		return start == len(r.key) && r.found()
	}
	suffix := r.parts[i].suffix
	if i == len(r.parts)-1 {
		return strings.HasSuffix(r.key[start:], suffix) && r.read(i, start, len(r.key)-len(suffix)) && r.found()
	}
	for end := start; end <= len(r.key) && r.splitsLeft > 0; end++ {
		next := strings.Index(r.key[end:], suffix)
		if next < 0 {
			break
		}
		end += next
		r.splitsLeft--
		if r.read(i, start, end) && r.from(i+1, end+len(suffix)) {
			return true
		}
	}
	return false
}

// found records the reading in row, and reports whether there are enough.
func (r *keyReader) found() bool {
	if r.wanted == 0 {
		return true
	}
	name := r.key
	if r.IsPattern() {
		name = r.key[:r.wildcard[0]] + Wildcard + r.key[r.wildcard[1]:]
	}
	r.readings = append(r.readings, Reading{slices.Clone(r.row), name})
	return len(r.readings) == r.wanted
}

// read stores in row the value that part i renders as that span of the key, if there is one.
func (r *keyReader) read(i, start, end int) bool {
	p := &r.parts[i]
	text := r.key[start:end]
	if p.column < 0 {
		r.wildcard = [2]int{start, end}
		return true
	}
	plain := text
	if r.Encoded {
		var err error
		if plain, err = url.PathUnescape(text); err != nil {
			return false
		}
	}
	v := []byte(plain)
	if !p.shape.matches(v) && (!p.endsWith("uuid") || r.Columns[p.column].Type == "binary(16)") { // other lengths get no dashes
		return false
	}
	var scratch [64]byte
	known := r.row[p.column]
	repeated := known.Presence == Present && slices.ContainsFunc(r.parts[:i], func(o part) bool { return o.column == p.column && o.reversible() })
	switch {
	case repeated && string(r.appendValue(scratch[:0], p, known.Text)) == text:
		return true
	case !p.reversible():
		return true
	}
	for _, f := range slices.Backward(p.filters) {
		var err error
		if v, err = f.undo(v); err != nil {
			return false
		}
	}
	if repeated && !r.rendersAlike(r.parts[:i], p.column, known.Text, v) { // as {name|lower} does before {name}
		return false
	}
	r.row[p.column] = Value{Present, v}
	return r.Columns[p.column].spells(v, len(p.filters) > 0) && string(r.appendValue(scratch[:0], p, v)) == text
}

// rendersAlike reports whether those of parts that name a column spell two of its values the same.
func (t *Template) rendersAlike(parts []part, column int, a, b []byte) bool {
	return !slices.ContainsFunc(parts, func(p part) bool {
		return p.column == column && p.reversible() && !bytes.Equal(t.appendValue(nil, &p, a), t.appendValue(nil, &p, b))
	})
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

// Distinctive reports whether no value of a reading is free text. An application's other keys fit
// "user:{name}" by chance, as "user:online" does, but not "user:{id}".
func (t *Template) Distinctive(reading Reading) bool {
	return !slices.ContainsFunc(t.parts, func(p part) bool {
		return p.column >= 0 && !p.distinctive(t.Columns[p.column], reading.Values[p.column].Text)
	})
}

// minHexBytes is the length from which no word is spelled with hexadecimal digits alone.
const minHexBytes = 8

func (p *part) distinctive(c Column, v []byte) bool {
	switch {
	case p.endsWith("hex"), p.endsWith("uuid"):
		return len(v) >= minHexBytes
	case p.shape[0].bytes != anyByte: // a number, a date or a digest
		return true
	case len(c.Labels) > 0:
		return p.reversible() && slices.ContainsFunc(c.Labels, func(label string) bool { return strings.EqualFold(label, string(v)) })
	default: // a column that is made for UUIDs as text
		return strings.HasSuffix(c.Type, "char(36)") && uuidShape.matches(bytes.ToLower(v))
	}
}
