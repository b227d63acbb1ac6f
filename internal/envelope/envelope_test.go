package envelope

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

var columns = map[string]keys.Column{
	"int":   {Kind: keys.Integer, Type: "bigint"},
	"uint":  {Kind: keys.Integer, Type: "bigint unsigned"},
	"bits":  {Kind: keys.Integer, Type: "bit(16)"},
	"price": {Kind: keys.Decimal, Type: "decimal(20,2)"},
	"name":  {Kind: keys.Text, Type: "varchar(50)"},
	"enum":  {Kind: keys.Text, Type: "enum('A','B')", Labels: []string{"A", "B"}},
	"set":   {Kind: keys.Text, Type: "set('a','b')"},
	"raw":   {Kind: keys.Binary, Type: "varbinary(50)"},
	"fixed": {Kind: keys.Binary, Type: "binary(3)"},
	"day":   {Kind: keys.Date, Type: "date"},
	"clock": {Kind: keys.Time, Type: "time(2)"},
	"local": {Kind: keys.DateTime, Type: "datetime(6)"},
	"stamp": {Kind: keys.Timestamp, Type: "timestamp"},
}

// The formats, each around a row.
const (
	ownFormat     = `{"table":"t","row":%s}`
	bareFormat    = `{"op":"c","source":{"db":"d","table":"t"},"after":%s}`
	canalFormat   = `{"database":"d","table":"t","isDdl":false,"type":"INSERT","data":[%s]}`
	maxwellFormat = `{"database":"d","table":"t","type":"insert","data":%s}`
	wrappedFormat = `{"schema":{"fields":[{"field":"after","fields":[
		{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},
		{"field":"bits","type":"bytes","name":"io.debezium.data.Bits"}, {"field":"raw","type":"bytes"},
		{"field":"clock","type":"int64","name":"io.debezium.time.MicroTime"},
		{"field":"local","type":"int64","name":"io.debezium.time.MicroTimestamp"}]}]},"payload":` + bareFormat + `}`
)

const unknown = "(unknown)"

func spell(t require.TestingT, format, column, value string) string {
	changes, err := Parse(fmt.Appendf(nil, format, fmt.Sprintf(`{%q:%s}`, column, value)))
	require.NoError(t, err)
	require.Len(t, changes, 1)
	if v := changes[0].After.Cell(column).Value(columns[column]); v.Presence == keys.Present {
		return string(v.Text)
	}
	return unknown
}

func TestValuesAreCanonicalOrUnknown(t *testing.T) {
	for _, c := range [][4]string{
		{ownFormat, "int", `"007"`, "7"},
		{ownFormat, "int", `1e3`, "1000"},
		{ownFormat, "int", `1.5`, unknown},
		{ownFormat, "int", `"1 OR 1"`, unknown},
		{ownFormat, "uint", `18446744073709551615`, "18446744073709551615"},
		{ownFormat, "price", `1.005`, unknown},
		{ownFormat, "enum", `"a"`, unknown},
		{ownFormat, "fixed", `"YQ=="`, "a\x00\x00"},
		{ownFormat, "clock", `"-100:00:01.5"`, "-100:00:01.50"},
		{ownFormat, "stamp", `"2027-01-01T02:00:00+02:00"`, "2027-01-01T00:00:00Z"},
		{ownFormat, "stamp", `"2027-01-01 02:00:00"`, unknown},
		{ownFormat, "local", `"2027-01-01T02:00:00Z"`, unknown},
		{bareFormat, "uint", `-1`, unknown},
		{bareFormat, "price", `"1234"`, unknown}, // digits, or base64
		{bareFormat, "raw", `"abcd"`, unknown},   // base64, or hex
		{bareFormat, "local", `1529476623000`, unknown},
		{bareFormat, "day", `0`, unknown},
		{wrappedFormat, "bits", `"AQI="`, "513"},
		{wrappedFormat, "clock", `3600500000`, "01:00:00.50"},
		{maxwellFormat, "set", `["a","b"]`, "a,b"},
		{canalFormat, "enum", `"1"`, unknown},
	} {
		require.Equal(t, c[3], spell(t, c[0], c[1], c[2]), "%q", c)
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func TestEveryFormatSpellsAValueAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, name := rapid.Int64().Draw(t, "n"), rapid.String().Draw(t, "name")
		raw := rapid.SliceOf(rapid.Byte()).Draw(t, "raw")
		at := time.UnixMicro(rapid.Int64Range(1e11, 2e17).Draw(t, "at")).UTC()
		price := big.NewRat(n, 100).FloatString(2)
		digits := fmt.Sprint(n)
		inBase64 := func(b []byte) string { return quote(base64.StdEncoding.EncodeToString(b)) }
		var latin strings.Builder
		for _, b := range raw {
			latin.WriteRune(rune(b))
		}
		day, printed := quote(at.Format(time.DateOnly)), quote(at.Format("2006-01-02 15:04:05.999999"))
		for column, c := range map[string][5]string{ // canonical, and then in each format
			"int":   {digits, digits, digits, quote(digits), digits},
			"name":  {name, quote(name), quote(name), quote(name), quote(name)},
			"price": {price, quote(price), inBase64(binary.BigEndian.AppendUint64(nil, uint64(n))), quote(price + "0"), price},
			"raw":   {string(raw), inBase64(raw), inBase64(raw), quote(latin.String()), inBase64(raw)},
			"day":   {at.Format(time.DateOnly), day, fmt.Sprint(at.Unix() / 86400), day, day},
			"local": {at.Format("2006-01-02T15:04:05.000000"), printed, fmt.Sprint(at.UnixMicro()), printed, printed},
		} {
			for i, format := range []string{ownFormat, wrappedFormat, canalFormat, maxwellFormat} {
				require.Equal(t, c[0], spell(t, format, column, c[i+1]), "%s in %s", column, format)
			}
		}
	})
}

func TestBadBodiesAreRefusedByCause(t *testing.T) {
	one := `{"table":"t","pk":1}`
	for body, cause := range map[string]string{
		" ":                                "there is no change",
		"[" + one:                          "not valid JSON",
		one + "]":                          "not valid JSON",
		"[[" + one + "]]":                  "must be a JSON object",
		`{"table":"t"}`:                    "names no row",
		`{"pk":1}`:                         `names no "table"`,
		`{"table":"t","row":1}`:            `"row" must be an object`,
		`{"table":"t","pk":1,"op":"drop"}`: "is none of",
		strings.Repeat(one, MaxChanges+1):  "more than 10000",
		strings.Repeat(" ", MaxBytes+1):    "larger than 4 MiB",
	} {
		_, err := Parse([]byte(body))
		require.ErrorContains(t, err, cause)
	}
}

func FuzzParse(f *testing.F) {
	for _, format := range []string{ownFormat, bareFormat, wrappedFormat, canalFormat, maxwellFormat, `[{"eventId":1,"table":"t","op":"d","pk":[1],"before":%s},null]`} {
		f.Add(fmt.Appendf(nil, format, `{"int":1,"price":"AQ==","bits":"AQ==","local":1,"clock":"01:00:00","day":"2027-01-01","set":["a"]}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		changes, err := Parse(body)
		if err != nil {
			require.ErrorAs(t, err, new(models.Invalid))
		}
		for _, change := range changes {
			require.NoError(t, change.check())
			for _, cell := range merge(change.Before, change.After) {
				for name, column := range columns {
					// A canonical value, spelled as an entry has it, reads as itself.
					if v := cell.Value(column); v.Presence == keys.Present {
						require.Equal(t, v, Cell{raw: models.AppendJSON(nil, column.Kind, v)}.Value(column), name)
					}
				}
			}
		}
	})
}
