// Package keys turns a row's values into a Redis key, and a key back into them. It imports only the
// standard library, so that the Go client can share it.
package keys

import (
	"bytes"
	"strings"
	"time"
)

// Kind is a family of MySQL types that share one spelling in keys and in JSON.
type Kind string

// The kinds. ENUM and SET are Text; BIT and YEAR are Integer.
const (
	Text      Kind = "text"
	Integer   Kind = "integer"
	Float     Kind = "float"
	Decimal   Kind = "decimal"
	Binary    Kind = "binary"
	JSON      Kind = "json"
	Date      Kind = "date"
	Time      Kind = "time"
	DateTime  Kind = "datetime"
	Timestamp Kind = "timestamp"
	Opaque    Kind = "opaque" // MariaDB's UUID and INET types: text in a query, bytes in the binlog
)

// Column is a table's column, as far as keys care.
type Column struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Folds says that the collation takes some different spellings for equal, and IgnoresCase
	// that upper and lower case are among them.
	Folds       bool     `json:"folds,omitempty"`
	IgnoresCase bool     `json:"ignores_case,omitempty"`
	Labels      []string `json:"labels,omitempty"` // of an ENUM
	// Type is as MySQL prints it, such as decimal(10,2). A query's result lacks it.
	Type string `json:"type,omitempty"`
}

// Presence says whether a Value is there.
type Presence uint8

// A Missing value is one that the source of the change left out, as a thin row image does.
const (
	Missing Presence = iota
	Null
	Present
)

// Value is one cell in its canonical spelling, which is the same whether it came from the binlog,
// a query or a key: that of its JSON, without quotes, escapes or base64.
type Value struct {
	Presence Presence
	Text     []byte
}

// Equal reports whether two values are the same, or absent in the same way.
func (v Value) Equal(other Value) bool {
	return v.Presence == other.Presence && bytes.Equal(v.Text, other.Text)
}

// TextValue returns a present value.
func TextValue(s string) Value { return Value{Present, []byte(s)} }

// NamesKeys reports whether the binlog and a query spell such a value alike, as a key needs.
func (k Kind) NamesKeys() bool { return k != Float && k != JSON && k != Opaque }

// AppendTemporal appends the canonical spelling of a date or time that MySQL printed in UTC.
func (k Kind) AppendTemporal(dst, printed []byte) []byte {
	start := len(dst)
	dst = append(dst, printed...)
	if (k == DateTime || k == Timestamp) && len(printed) > len("2006-01-02") {
		dst[start+len("2006-01-02")] = 'T'
	}
	if k == Timestamp {
		dst = append(dst, 'Z')
	}
	return dst
}

// ParseInstant reads a date, with or without a time. Without a zone, it is in UTC.
func ParseInstant(text string) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// Names lists the columns' names.
func Names(columns []Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}
