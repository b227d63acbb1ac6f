package envelope

import (
	"bytes"
	"encoding/base64"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/charmap"

	"github.com/unstale/unstale/client/shared/keys"
)

// A dialect is one format's way of spelling values.
type dialect uint8

const (
	own dialect = iota // as in an entry
	debezium
	canal
	maxwell
)

// Cell is a column's value as a signal spelled it.
type Cell struct {
	raw     jsontext.Value
	dialect dialect
	schema  *connectSchema
}

// Given reports whether the signal has the cell at all.
func (c Cell) Given() bool { return len(c.raw) > 0 }

// Same reports whether two cells are spelled alike.
func (c Cell) Same(o Cell) bool { return bytes.Equal(c.raw, o.raw) }

// text is a scalar without its quotes, and empty for anything else.
func (c Cell) text() string {
	switch c.raw.Kind() {
	case '"':
		text, _ := jsontext.AppendUnquote(nil, c.raw) // the decoder has checked it
		return string(text)
	case '0', 't', 'f':
		return string(c.raw)
	default:
		return ""
	}
}

// Value returns the cell in the column's canonical spelling, or a Missing value if that cannot be
// known for certain.
func (c Cell) Value(column keys.Column) keys.Value {
	text := c.text()
	ok := true
	switch kind := c.raw.Kind(); {
	case kind == 'n':
		return keys.Value{Presence: keys.Null}
	case kind == '[' && c.dialect == maxwell && strings.HasPrefix(column.Type, "set("):
		var labels []string
		ok = json.Unmarshal(c.raw, &labels) == nil
		text = strings.Join(labels, ",")
	case !c.Given() || kind == '[' || kind == '{':
		ok = false
	case c.dialect == debezium:
		text, ok = c.fromDebezium(column)
	case c.dialect == canal && column.Kind == keys.Binary: // a character for each byte
		raw, err := charmap.ISO8859_1.NewEncoder().String(text)
		text = base64.StdEncoding.EncodeToString([]byte(raw))
		ok = err == nil
	case c.dialect == canal && strings.HasPrefix(column.Type, "set("), c.dialect == canal && len(column.Labels) > 0 && number.MatchString(text):
		ok = false // it may be the labels' number
	}
	if ok {
		if text, ok = canonical(text, column); ok {
			return keys.TextValue(text)
		}
	}
	return keys.Value{}
}

var (
	number   = regexp.MustCompile(`^[-+]?\d{1,80}(\.\d{1,80})?([eE][-+]?\d{1,2})?$`)
	clock    = regexp.MustCompile(`^(-?\d{2,3}:[0-5]\d:[0-5]\d)(?:\.(\d{1,9}))?$`)
	lastSize = regexp.MustCompile(`(\d+)\)`)
)

// digitsOf is the last number in a column's type: the scale of a DECIMAL, the fraction of a time,
// or the length of a BINARY.
func digitsOf(column keys.Column) (n int) {
	if match := lastSize.FindStringSubmatch(column.Type); match != nil {
		n, _ = strconv.Atoi(match[1])
	}
	return n
}

func canonical(text string, column keys.Column) (string, bool) {
	switch column.Kind {
	case keys.Integer:
		if truth := slices.Index([]string{"false", "true"}, text); truth >= 0 {
			return strconv.Itoa(truth), true
		}
		return exactly(text, 0)
	case keys.Decimal:
		return exactly(text, digitsOf(column))
	case keys.Text:
		if strings.HasPrefix(column.Type, "char(") {
			text = strings.TrimRight(text, " ")
		}
		return text, len(column.Labels) == 0 || slices.Contains(column.Labels, text)
	case keys.Binary:
		raw, err := base64.StdEncoding.DecodeString(text)
		if !strings.HasPrefix(column.Type, "binary(") {
			return string(raw), err == nil
		}
		padding := digitsOf(column) - len(raw)
		return string(raw) + strings.Repeat("\x00", max(padding, 0)), err == nil && padding >= 0
	case keys.Time:
		match := clock.FindStringSubmatch(text)
		if match == nil {
			return "", false
		}
		return withFraction(match[1], match[2], column)
	case keys.Date, keys.DateTime, keys.Timestamp:
		return instant(text, column)
	default: // the other kinds name no key
		return "", false
	}
}

// exactly spells a number with so many decimal places, unless that would round it.
func exactly(text string, places int) (string, bool) {
	if !number.MatchString(text) {
		return "", false
	}
	n, _ := new(big.Rat).SetString(text)
	needed, _ := n.FloatPrec()
	return n.FloatString(places), needed <= places
}

// instant reads a TIMESTAMP only with a zone, and the other kinds only without one.
func instant(text string, column keys.Column) (string, bool) {
	at, ok := keys.ParseInstant(text)
	_, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	at = at.UTC()
	if !ok || (err == nil) != (column.Kind == keys.Timestamp) {
		return "", false
	}
	if column.Kind == keys.Date {
		return at.Format(time.DateOnly), at.Equal(at.Truncate(24 * time.Hour))
	}
	whole, fraction, _ := strings.Cut(at.Format("2006-01-02 15:04:05.999999999"), ".")
	printed, ok := withFraction(whole, fraction, column)
	return string(column.Kind.AppendTemporal(nil, []byte(printed))), ok
}

func withFraction(whole, fraction string, column keys.Column) (string, bool) {
	fraction = strings.TrimRight(fraction, "0")
	digits := digitsOf(column)
	if digits == 0 || len(fraction) > digits {
		return whole, fraction == ""
	}
	return whole + "." + fraction + strings.Repeat("0", digits-len(fraction)), true
}
