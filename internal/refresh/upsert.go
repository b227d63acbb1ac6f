package refresh

import (
	"context"
	"sync/atomic"

	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models/catalog"
)

// chunkBytes bounds the rows of a chunk, going by the size of the last ones. A claim reads all of its
// keys' old values in one script, during which Redis serves nobody else.
const chunkBytes = 16 << 20

// upsert keeps each row as an entry.
type upsert struct {
	entries
	rowBytes atomic.Int64 // the mean of the last load
}

func newUpsert(d *Deps, m *catalog.Model) strategy {
	u := &upsert{}
	u.entries = entries{d, m, u.loadRows}
	return u
}

func (u *upsert) loadRows(ctx context.Context, keys mysql.Keys, emit mysql.Emit) error {
	var rows, bytes int
	err := u.MySQL.LoadRows(ctx, u.model, u.model.Columns, keys, func(i int, version, data []byte) error {
		rows++
		bytes += len(data)
		return emit(i, version, data)
	})
	if rows > 0 {
		u.rowBytes.Store(int64(bytes / rows))
	}
	return err
}

func (u *upsert) chunkSize() int {
	return min(1+chunkBytes/int(u.rowBytes.Load()+1), ChunkKeys)
}
