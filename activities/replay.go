package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unstale/unstale/internal/binlog"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// fromBinlog reads on until it has a page of keys. A page ends between transactions, so the keys
// of a huge one are handled as they come.
func (p *pager) fromBinlog(ctx context.Context) (bool, error) {
	replay := p.task.Replay
	if p.Log == nil {
		p.Log = &replay.Start
	}
	if server, err := p.MySQL.Locate(ctx); err != nil {
		return false, err
	} else if server.Identity != replay.End.Server {
		return false, mysql.Fault("MySQL is another server now, with another binlog; start the replay again")
	}
	reader := binlog.Reader{MySQL: p.MySQL, Catalog: p.Catalog, Policy: replayPolicy(replay, p.Store.Snapshot().Switches)}
	dirty, start, done := models.Dirty{}, time.Now(), p.Log.File != "" && p.Log.Compare(replay.End) >= 0
	gather := func(seen binlog.Mark) (batch models.Batch, err error) {
		if err = p.MySQL.AwaitVisible(ctx, seen.Position().GTIDs); err == nil {
			err = p.MySQL.Resolve(ctx, p.Catalog, dirty)
		}
		batch, dirty = p.Catalog.Batch(dirty, models.Origin{}), models.Dirty{}
		return batch, err
	}
	last, err := binlog.MarkAt(*p.Log), binlog.ErrStop
	if !done {
		err = reader.Read(ctx, *p.Log, func(tx *binlog.Transaction) error {
			// Commit times are not quite in the log's order, so the end of a range is not the end of the reading.
			done = tx.End.Place().Compare(replay.End) >= 0 || !replay.To.IsZero() && tx.Time.After(replay.To.Add(time.Minute))
			if len(tx.Dirtied) > 0 && !tx.Time.Before(replay.From) && (replay.To.IsZero() || !tx.Time.After(replay.To)) {
				if dirty.Add(tx.Dirtied...); !tx.Partial {
					p.page.Progress.Transactions++
				}
			}
			if last = tx.Seen; !tx.Partial && (done || tx.Resume == tx.End && (dirty.Len() >= p.size || time.Since(start) > pageTime && !tx.Time.IsZero())) {
				return binlog.ErrStop
			}
			if done = false; dirty.Len() < models.MaxPageKeys {
				return nil
			}
			batch, err := gather(tx.Seen)
			if err != nil {
				return err
			}
			return p.handleNow(ctx, batch)
		})
	}
	if errors.Is(err, binlog.ErrLost) {
		if replay.Start.Offset > 4 && *p.Log == replay.Start {
			err = fmt.Errorf("%s may not be the start of a transaction; SHOW BINLOG EVENTS lists the positions (%w)", replay.Start, err)
		}
		return false, mysql.Fault(err.Error())
	} else if !errors.Is(err, binlog.ErrStop) {
		return false, err
	}
	batch, err := gather(last)
	if err != nil {
		return false, err
	}
	files, err := p.MySQL.LogFiles(ctx)
	if err != nil {
		return false, err
	}
	p.Count, p.Total = int64(mysql.Distance(files, replay.Start, last.Place())), int64(mysql.Distance(files, replay.Start, replay.End))
	if p.Log = new(last.Position()); replay.Start.File == "" { // only by GTIDs does the server skip what was not asked for
		p.Log = &models.Position{GTIDs: p.Log.GTIDs}
	}
	return done, p.offer(ctx, batch)
}

// replayPolicy keeps the changes that were asked for. It takes the switches' TTLs, and neither
// their pauses nor their rates: an operator has asked for this work.
func replayPolicy(r *models.Replay, switches models.Switches) catalog.Policy {
	return func(model string, table models.TableName, tenant []byte) (models.Override, bool) {
		o, _ := switches.Policy(model, table, tenant)
		return models.Override{TTL: o.TTL}, (len(r.Models) == 0 || slices.Contains(r.Models, model)) &&
			(len(r.Tenants) == 0 || tenant == nil || slices.Contains(r.Tenants, string(tenant))) &&
			(len(r.Tables) == 0 || slices.ContainsFunc(r.Tables, func(t string) bool { return models.ParseTableName(t, "*").Matches(table) }))
	}
}
