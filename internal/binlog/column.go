package binlog

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/unstale/unstale/client/shared/keys"
)

// A column knows how long its values are in a row image, and how to spell them.
type column struct {
	kind     byte
	meta     uint16
	size     int // of a value, if that is fixed
	prefix   int // or else the size of the length that precedes it
	width    int // of a CHAR or BINARY, in bytes
	unsigned bool
	labels   []string
	charset  charset
	place    int // in the projection's columns, or -1
}

var fixedSizes = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3, mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_LONGLONG: 8,
	mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_DOUBLE: 8, mysql.MYSQL_TYPE_YEAR: 1, mysql.MYSQL_TYPE_DATE: 3,
	mysql.MYSQL_TYPE_TIME2: 3, mysql.MYSQL_TYPE_TIMESTAMP2: 4, mysql.MYSQL_TYPE_DATETIME2: 5,
}

func newColumn(kind byte, meta uint16) column {
	c := column{kind: kind, meta: meta, size: fixedSizes[kind]}
	high, low := int(meta>>8), int(meta&0xff)
	lengthPrefix := func(width int) int { return min(width/256, 1) + 1 }
	switch kind {
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_DATETIME2:
		c.size += (low + 1) / 2
	case mysql.MYSQL_TYPE_NEWDECIMAL: // nine digits take four bytes, and fewer take one for every two
		packed := func(digits int) int { return digits/9*4 + (digits%9+1)/2 }
		c.size = packed(high-low) + packed(low)
	case mysql.MYSQL_TYPE_BIT:
		c.size = high + (low+7)/8
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING:
		c.prefix = lengthPrefix(int(meta))
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_VECTOR:
		c.prefix = low
	case mysql.MYSQL_TYPE_STRING:
		if real := byte(high); real == mysql.MYSQL_TYPE_ENUM || real == mysql.MYSQL_TYPE_SET {
			c.kind = real
			c.size = low
		} else { // two more bits of the width are hidden, inverted, in the type
			c.width = low | (high&0x30^0x30)<<4
			c.prefix = lengthPrefix(c.width)
		}
	}
	return c
}

// decode spells a value as a query would give it. The text aliases raw or scratch. Types that no
// key can hold stay raw, which is enough to tell whether they changed.
func (c *column) decode(raw []byte, scratch *[]byte) keys.Value {
	start := len(*scratch)
	text := *scratch
	switch c.kind {
	case mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG, mysql.MYSQL_TYPE_LONGLONG:
		if n, spare := mysql.FixedLengthInt(raw), 64-8*len(raw); c.unsigned {
			text = strconv.AppendUint(text, n, 10)
		} else {
			text = strconv.AppendInt(text, int64(n<<spare)>>spare, 10)
		}
	case mysql.MYSQL_TYPE_BIT:
		text = strconv.AppendUint(text, mysql.BFixedLengthInt(raw), 10)
	case mysql.MYSQL_TYPE_ENUM:
		label := "" // of an invalid value
		if n := mysql.FixedLengthInt(raw); n > 0 {
			label = c.labels[n-1]
		}
		return c.charset.decode([]byte(label))
	case mysql.MYSQL_TYPE_SET:
		var chosen []string
		for i, label := range c.labels {
			if v := c.charset.decode([]byte(label)); raw[i/8]&(1<<(i%8)) != 0 {
				chosen = append(chosen, string(v.Text))
				if v.Presence != keys.Present {
					return v
				}
			}
		}
		return keys.TextValue(strings.Join(chosen, ","))
	case mysql.MYSQL_TYPE_STRING:
		if c.charset.binary { // the log drops the zeros that pad a BINARY
			text = append(append(text, raw...), make([]byte, c.width-len(raw))...)
			break
		}
		return c.charset.decode(raw)
	case mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_BLOB:
		return c.charset.decode(raw)
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		printed := "0000-00-00 00:00:00"
		if seconds := binary.BigEndian.Uint32(raw); seconds != 0 {
			printed = time.Unix(int64(seconds), 0).UTC().Format(time.DateTime)
		}
		if c.meta > 0 {
			printed += fmt.Sprintf(".%0*d", 2*len(raw[4:]), mysql.BFixedLengthInt(raw[4:]))[:1+c.meta]
		}
		text = keys.Timestamp.AppendTemporal(text, []byte(printed))
	case mysql.MYSQL_TYPE_DATETIME2:
		text = keys.DateTime.AppendTemporal(text, c.padFraction(c.print(raw)))
	case mysql.MYSQL_TYPE_TIME2:
		text = append(text, c.padFraction(c.print(raw))...)
	case mysql.MYSQL_TYPE_NEWDECIMAL, mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_YEAR:
		text = append(text, c.print(raw)...)
	default:
		return keys.Value{Presence: keys.Present, Text: raw}
	}
	*scratch = text
	return keys.Value{Presence: keys.Present, Text: text[start:]}
}

// print has the library decode one value, as a row of one column.
func (c *column) print(raw []byte) []byte {
	event := replication.RowsEvent{
		ColumnCount: 1, ColumnBitmap1: []byte{1},
		Table: &replication.TableMapEvent{ColumnCount: 1, ColumnType: []byte{c.kind}, ColumnMeta: []uint16{c.meta}},
	}
	if err := event.DecodeData(0, append([]byte{0}, raw...)); err != nil {
		panic(err) // table.each recovers
	}
	return fmt.Append(nil, event.Rows[0][0])
}

// padFraction adds the zeros that the library leaves off a whole second.
func (c *column) padFraction(printed []byte) []byte {
	if c.meta == 0 || strings.Contains(string(printed), ".") {
		return printed
	}
	return append(printed, ".000000"[:1+c.meta]...)
}
