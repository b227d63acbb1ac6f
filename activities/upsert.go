package activities

import (
	"context"

	"github.com/unstale/unstale/internal/source"
	"github.com/unstale/unstale/models"
)

// upsert keeps each row as an entry.
type upsert struct{ entries }

func newUpsert(d *Deps, m *models.Model) strategy {
	return &upsert{entries{d, m, func(ctx context.Context, keys source.Keys, emit source.Emit) error {
		return d.Source.LoadRows(ctx, m, m.Columns, keys, emit)
	}}}
}

func (*upsert) stride() int { return rowStride }
