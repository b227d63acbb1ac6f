package mysql

import (
	"math"
	"strconv"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// kindOf takes a type's name from information_schema or from a result.
func kindOf(typeName string) keys.Kind {
	switch strings.TrimPrefix(strings.ToLower(typeName), "unsigned ") {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "bit", "year":
		return keys.Integer
	case "float", "double":
		return keys.Float
	case "decimal":
		return keys.Decimal
	case "json":
		return keys.JSON
	case "date":
		return keys.Date
	case "time":
		return keys.Time
	case "datetime":
		return keys.DateTime
	case "timestamp":
		return keys.Timestamp
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "null":
		return keys.Text
	case "uuid", "inet4", "inet6":
		return keys.Opaque
	default:
		return keys.Binary
	}
}

// A result is the current row of a query. Its values are good until the next row.
type result struct {
	columns []keys.Column
	values  []keys.Value
	labels  [][]byte // "name": for each column
}

// A cell scans one column into its canonical spelling.
type cell struct {
	kind   keys.Kind
	bit    bool
	value  *keys.Value
	buffer []byte
}

// Scan implements sql.Scanner.
func (c *cell) Scan(src any) error {
	text := c.buffer[:0]
	switch v := src.(type) {
	case nil:
		*c.value = keys.Value{Presence: keys.Null}
		return nil
	case int64:
		text = strconv.AppendInt(text, v, 10)
	case float32:
		text = appendFloat(text, float64(v), 32)
	case float64:
		text = appendFloat(text, v, 64)
	case []byte:
		text = c.appendBytes(text, v)
	default:
		return faultf("the driver gave a %T", src)
	}
	c.buffer = text
	*c.value = keys.Value{Presence: keys.Present, Text: text}
	return nil
}

func (c *cell) appendBytes(dst, v []byte) []byte {
	switch {
	case c.bit:
		var n uint64
		for _, b := range v {
			n = n<<8 | uint64(b)
		}
		return strconv.AppendUint(dst, n, 10)
	case c.kind == keys.Decimal:
		for len(v) > 1 && v[0] == '0' && v[1] != '.' { // ZEROFILL
			v = v[1:]
		}
	}
	return c.kind.AppendTemporal(dst, v)
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// appendObject appends the first n columns as a JSON object.
func (r *result) appendObject(dst []byte, n int) []byte {
	dst = append(dst, '{')
	for i := range n {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = r.appendValue(append(dst, r.labels[i]...), i)
	}
	return append(dst, '}')
}

func (r *result) appendValue(dst []byte, i int) []byte {
	return models.AppendJSON(dst, r.columns[i].Kind, r.values[i])
}

// last returns the last n values.
func (r *result) last(n int) []keys.Value { return r.values[len(r.values)-n:] }

// argument turns a value back into what the driver binds.
func argument(kind keys.Kind, v keys.Value) any {
	switch kind {
	case keys.Integer:
		if n, err := strconv.ParseInt(string(v.Text), 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(string(v.Text), 10, 64); err == nil {
			return n
		}
	case keys.DateTime, keys.Timestamp:
		return strings.Replace(strings.TrimSuffix(string(v.Text), "Z"), "T", " ", 1)
	case keys.Binary:
		return append([]byte{}, v.Text...) // never nil, which would be NULL
	}
	return string(v.Text)
}
