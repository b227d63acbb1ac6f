package sqltext

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"
)

// Impact is what a column's new definition does to its values.
type Impact int

// The impacts.
const (
	Converted Impact = iota // some may be other values now
	Respelled               // they are equal, and are written otherwise, as with more decimal places
	Preserved
)

// CompareColumns tells the impact of defining a column anew. Text that names no collation has the table's.
func CompareColumns(oldDefinition, newDefinition, tableCollation string) Impact {
	before, ok := parseColumn(oldDefinition, tableCollation)
	after, afterOK := parseColumn(newDefinition, tableCollation)
	switch {
	case !ok || !afterOK, before.generated || after.generated, before.collation != after.collation:
		return Converted
	case after.notNull && !before.notNull, after.autoIncrement && !before.autoIncrement: // these replace NULL and zero
		return Converted
	case mysql.HasZerofillFlag(before.GetFlag() | after.GetFlag()):
		return Converted
	default:
		return before.becoming(after)
	}
}

type column struct {
	*types.FieldType
	collation                         string // of text
	notNull, autoIncrement, generated bool
}

func parseColumn(definition, tableCollation string) (c column, ok bool) {
	nodes, err := parse("ALTER TABLE t MODIFY c " + definition)
	if err != nil || hasAny(Words(definition), "invisible") || len(nodes) != 1 {
		return c, false
	}
	parsed := nodes[0].(*ast.AlterTableStmt).Specs[0].NewColumns[0]
	// Under old settings, a TIMESTAMP is NOT NULL unless it says otherwise.
	c = column{FieldType: parsed.Tp, collation: parsed.Tp.GetCollate(), notNull: parsed.Tp.GetType() == mysql.TypeTimestamp}
	for _, option := range parsed.Options {
		switch option.Tp {
		case ast.ColumnOptionNotNull, ast.ColumnOptionPrimaryKey:
			c.notNull = true
		case ast.ColumnOptionNull:
			c.notNull = false
		case ast.ColumnOptionAutoIncrement:
			c.autoIncrement = true
			c.notNull = true
		case ast.ColumnOptionGenerated:
			c.generated = true
		case ast.ColumnOptionCollate:
			c.collation = option.StrValue
		}
	}
	national := terms(definition).at(0).is("national", "nchar", "nvarchar")
	switch charset := c.GetCharset(); {
	case capacity(c) == 0 && c.GetType() != mysql.TypeEnum && c.GetType() != mysql.TypeSet:
		c.collation = ""
	case charset == "binary":
		c.collation = charset
	case c.collation == "" && (charset != "" || national || mysql.HasBinaryFlag(c.GetFlag())): // only the server knows which that gives
		return c, false
	default:
		// The parser calls utf8mb3 by its old name.
		c.collation = strings.Replace(strings.ToLower(cmp.Or(c.collation, tableCollation)), "utf8mb3", "utf8", 1)
	}
	return c, true
}

var (
	integerBits = map[byte]int{mysql.TypeTiny: 8, mysql.TypeShort: 16, mysql.TypeInt24: 24, mysql.TypeLong: 32, mysql.TypeLonglong: 64}
	blobBytes   = map[byte]int{mysql.TypeTinyBlob: 1<<8 - 1, mysql.TypeBlob: 1<<16 - 1, mysql.TypeMediumBlob: 1<<24 - 1, mysql.TypeLongBlob: 1<<31 - 1}
)

// capacity is the most characters of a CHAR or VARCHAR, or the most bytes of a TEXT or BLOB. It is
// zero for other types.
func capacity(c column) int {
	if c.GetType() == mysql.TypeVarchar || c.GetType() == mysql.TypeString {
		return max(c.GetFlen(), 1)
	}
	return blobBytes[c.GetType()]
}

// becoming tells the impact of the change from one type to another.
func (c column) becoming(after column) Impact {
	preservedIf := func(fits bool) Impact {
		if fits {
			return Preserved
		}
		return Converted
	}
	from, to := c.GetType(), after.GetType()
	unsigned := mysql.HasUnsignedFlag(c.GetFlag())
	becomesUnsigned := mysql.HasUnsignedFlag(after.GetFlag())
	switch {
	case becomesUnsigned && !unsigned:
		return Converted
	case integerBits[from] > 0:
		return preservedIf(integerBits[to] > integerBits[from] || from == to && unsigned == becomesUnsigned)
	case blobBytes[to] > 0 && after.GetFlen() != types.UnspecifiedLength: // TEXT(n) picks a type by n
		return Converted
	case blobBytes[from] > 0:
		return preservedIf(blobBytes[to] >= blobBytes[from])
	case from == mysql.TypeString && c.collation == "binary": // a longer BINARY pads its values
		return preservedIf(to == from && capacity(after) == capacity(c))
	case capacity(c) > 0 && blobBytes[to] > 0: // a character takes up to four bytes, and no VARCHAR more than a TEXT
		return preservedIf(blobBytes[to] >= min(4*capacity(c), blobBytes[mysql.TypeBlob]))
	case capacity(c) > 0: // a CHAR would drop spaces at the end
		return preservedIf((to == from || to == mysql.TypeVarchar) && capacity(after) >= capacity(c))
	case from != to:
		return Converted
	case from == mysql.TypeEnum, from == mysql.TypeSet:
		labels := after.GetElems()
		return preservedIf(slices.Equal(c.GetElems(), labels[:min(len(labels), len(c.GetElems()))]))
	case from == mysql.TypeNewDecimal, from == mysql.TypeDatetime, from == mysql.TypeTimestamp, from == mysql.TypeDuration:
		return c.becomingFiner(after)
	case from == mysql.TypeBit:
		return preservedIf(max(after.GetFlen(), 1) >= c.GetFlen())
	default:
		return preservedIf(c.GetFlen() == after.GetFlen() && c.GetDecimal() == after.GetDecimal() || from == mysql.TypeYear)
	}
}

// becomingFiner is becoming, for one type that has decimal places.
func (c column) becomingFiner(after column) Impact {
	places := func(c column) int { return max(c.GetDecimal(), 0) }
	wholeDigits := func(c column) int {
		if c.GetFlen() == types.UnspecifiedLength {
			return 10
		}
		return c.GetFlen() - places(c)
	}
	switch {
	case places(after) < places(c), c.GetType() == mysql.TypeNewDecimal && wholeDigits(after) < wholeDigits(c):
		return Converted
	case places(after) > places(c):
		return Respelled
	default:
		return Preserved
	}
}
