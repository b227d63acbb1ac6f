package refresh

import (
	"context"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models/catalog"
)

// upsert keeps each row as an entry.
type upsert struct{ entries }

func newUpsert(d *Deps, m *catalog.Model) strategy {
	return &upsert{entries{d, m, func(ctx context.Context, keys mysql.Keys, emit mysql.Emit) error {
		return d.MySQL.LoadRows(ctx, m, m.Columns, keys, emit)
	}}}
}

func (*upsert) chunkSize() int { return ChunkKeys }
