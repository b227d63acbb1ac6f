package mysql

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/models"
)

// Find reads columns of one row. It returns nil if there is no such row.
func (s *Primary) Find(ctx context.Context, id models.RowID, columns []string) (row []keys.Value, err error) {
	table, err := s.Table(ctx, id.Table)
	if err != nil {
		return nil, err
	}
	args := make([]any, len(id.Columns))
	for i, name := range id.Columns {
		column, err := table.Column(name)
		if err != nil {
			return nil, Fault(err.Error())
		}
		args[i] = argument(column.Kind, id.Values[i])
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s = ?",
		strings.Join(append(quoteAll(columns), "1"), ", "), quoteTable(id.Table), strings.Join(quoteAll(id.Columns), " = ? AND "))
	err = s.each(ctx, query, args, func(r *result) error {
		row = make([]keys.Value, len(columns))
		for i := range row {
			row[i] = keys.Value{Presence: r.values[i].Presence, Text: bytes.Clone(r.values[i].Text)}
		}
		return nil
	})
	return row, err
}
