package intake

import (
	"context"
	"sync"
	"time"

	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
)

// groups lets the callers that arrive during one transaction share the next.
type groups struct {
	turn sync.Mutex // held during a transaction
	mu   sync.Mutex
	open *group
}

type group struct {
	signals []*store.Signal
	done    chan struct{}
	err     error
}

// commitTimeout bounds a transaction, which no one caller may cancel.
const commitTimeout = 10 * time.Second

// commit returns once the signals are durable. The first caller of a group commits it.
func (in *Intake) commit(ctx context.Context, signals []*store.Signal) error {
	if len(signals) == 0 {
		return nil
	}
	gs := &in.groups
	gs.mu.Lock()
	leads := gs.open == nil
	if leads {
		gs.open = &group{done: make(chan struct{})}
	}
	g := gs.open
	g.signals = append(g.signals, signals...)
	gs.mu.Unlock()
	if leads {
		gs.turn.Lock()
		defer gs.turn.Unlock()
		gs.mu.Lock()
		gs.open = nil
		gs.mu.Unlock()
		g.err = in.save(context.WithoutCancel(ctx), g.signals)
		close(g.done)
	}
	<-g.done
	return g.err
}

func (in *Intake) save(ctx context.Context, signals []*store.Signal) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := in.Store.Accept(ctx, signals, in.queued); err != nil {
		return err
	}
	for _, signal := range signals {
		if signal.Duplicate {
			in.count("duplicate", 1)
		} else {
			in.count("accepted", 1)
		}
	}
	return nil
}

// queued packs signals into as few rows as their keys fit, because the relay pays by the row.
func (in *Intake) queued(signals []*store.Signal) []store.Queued {
	dirty := models.Dirty{}
	origin := models.Origin{Transactions: len(signals)}
	for _, signal := range signals {
		dirty.Add(signal.Dirtied...)
		if signal.Table.Name != "" {
			origin.AddTables(signal.Table.String())
		}
	}
	return in.rows(dirty, origin)
}

func (in *Intake) rows(dirty models.Dirty, origin models.Origin) (rows []store.Queued) {
	for i, batch := range in.Catalog.Batch(dirty, origin).Split(dirty.Len()) {
		if i > 0 {
			batch.Origin.Transactions = 0
		}
		rows = append(rows, store.Queued{KeyCount: batch.Len(), Batch: batch})
	}
	return rows
}
