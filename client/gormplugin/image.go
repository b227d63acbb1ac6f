package gormplugin

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"gorm.io/gorm"
)

// An image is a row's signalled columns, as the driver gave them. Only binary values are []byte.
type image struct {
	columns []string
	values  []any
}

func (s *statement) scan(query *gorm.DB) (images []*image, err error) {
	rows, err := query.Rows()
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	types, _ := rows.ColumnTypes() // an error here is in rows.Err too
	for rows.Next() {
		row := &image{s.columns, make([]any, len(types))}
		cells := make([]any, len(types))
		for i := range cells {
			cells[i] = &row.values[i]
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		for i, t := range types {
			row.values[i] = plain(row.values[i], t.DatabaseTypeName())
		}
		images = append(images, row)
	}
	return images, rows.Err()
}

// plain turns a value from the driver into the form that the outbox takes.
func plain(value any, typeName string) any {
	switch v := value.(type) {
	case time.Time:
		if typeName == "DATE" {
			return v.Format(time.DateOnly)
		}
		return v.Format("2006-01-02 15:04:05.999999")
	case []byte:
		if typeName == "BIT" {
			var n uint64
			for _, b := range v {
				n = n<<8 | uint64(b)
			}
			return n
		}
		if !strings.HasSuffix(typeName, "BINARY") && !strings.HasSuffix(typeName, "BLOB") {
			return string(v)
		}
	}
	return value
}

// MarshalJSON implements json.Marshaler.
func (i *image) MarshalJSON() ([]byte, error) {
	object := map[string]any{}
	for n, column := range i.columns {
		object[column] = i.values[n]
	}
	return json.Marshal(object)
}

func (i *image) row() Row {
	if i == nil {
		return nil
	}
	row := Row{}
	for n, column := range i.columns {
		if raw, isBinary := i.values[n].([]byte); isBinary {
			row[column] = string(raw)
		} else if i.values[n] != nil {
			row[column] = fmt.Sprint(i.values[n])
		}
	}
	return row
}
