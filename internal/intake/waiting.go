package intake

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/unstale/unstale/client/shared/keys"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

const (
	// maxWaiting is how many signals may wait for their versions before more are turned away.
	maxWaiting  = 10_000
	waitingPage = 200
)

// admit refuses, for now, signals that would wait beside too many others.
func (in *Intake) admit(ctx context.Context, signals []*store.Signal) error {
	if !slices.ContainsFunc(signals, func(s *store.Signal) bool { return s.Waiting != nil }) {
		return nil
	}
	waiting, err := in.Store.WaitingIDs(ctx)
	if len(waiting) >= maxWaiting {
		return fmt.Errorf("%d signals are waiting for versions that the primary does not have; send this one again later", len(waiting))
	}
	return err
}

// reached reports whether a row, which is nil if there is none, shows the change with that version.
func (t *table) reached(row []keys.Value, version []byte, deletes bool) bool {
	if row == nil {
		return deletes
	}
	last := len(t.columns) - 1
	order := bytes.Compare(row[last].Text, version) // which suits times
	if kind := t.columns[last].Kind; kind == keys.Integer || kind == keys.Decimal {
		has, isNumber := new(big.Rat).SetString(string(row[last].Text))
		if wants, ok := new(big.Rat).SetString(string(version)); isNumber && ok {
			order = has.Cmp(wants)
		}
	}
	return order > 0 || order == 0 && !deletes
}

// Release queues the keys of the waiting signals whose versions have come, or whose time is up.
// It reports whether there were any to look at.
func (in *Intake) Release(ctx context.Context) (bool, error) {
	for after := uint64(0); ; {
		page, err := in.Store.WaitingAfter(ctx, after, waitingPage)
		if err != nil || len(page) == 0 {
			return after > 0, err
		}
		keys := make([]models.Dirty, len(page))
		err = each(ctx, len(page), func(ctx context.Context, i int) (err error) {
			keys[i], err = in.due(ctx, page[i])
			return err
		})
		var ids []uint64
		dirty := models.Dirty{}
		for i, w := range page {
			after = w.ID
			if keys[i] != nil {
				ids = append(ids, w.ID)
				dirty.Merge(keys[i])
			}
		}
		if err == nil && len(ids) > 0 {
			err = in.Store.EndWaiting(ctx, ids, in.rows(dirty, models.Origin{Transactions: len(ids)}))
		}
		if err != nil || len(page) < waitingPage {
			return true, err
		}
	}
}

// due returns a signal's keys, or nil if it should wait on.
func (in *Intake) due(ctx context.Context, w store.Waiting) (models.Dirty, error) {
	t, err := in.table(ctx, w.Row.Table)
	var row []keys.Value
	if t != nil {
		row, err = in.find(ctx, w.Row, t)
	}
	if err != nil {
		return nil, err
	}
	if t != nil && t.versioned && !t.reached(row, w.Version, w.Deletes) {
		if time.Now().Before(w.Deadline) {
			return nil, nil
		}
		in.count("expired", 1)
	}
	dirty := w.Known.Dirty()
	if row == nil {
		dirty.Merge(w.Unkeyed.Dirty())
	} else {
		dirty.Add(t.dirtied(nil, catalog.ChangeEvent{After: row}, in.Store.Snapshot().Switches.Policy)...)
	}
	return dirty, nil
}
