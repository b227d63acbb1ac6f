package test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/unstale/unstale/client/gormplugin"
)

type gormOrder struct{ ID, UserID, Version int }

func (gormOrder) TableName() string { return "orders" }

func (w *world) gorm(prepared bool, invalidate func(context.Context, []gormplugin.Change) error) *gorm.DB {
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: w.db}), &gorm.Config{Logger: logger.Discard, PrepareStmt: prepared})
	require.NoError(w.t, err)
	require.NoError(w.t, db.Use(&gormplugin.Plugin{
		Tables: map[string]gormplugin.Table{"orders": {Columns: []string{"user_id"}}}, Invalidate: invalidate, Log: slog.New(slog.DiscardHandler),
	}))
	return db
}

func TestTheGormPluginSignalsCommitsAndNoRollback(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, signalledTable+"; ALTER TABLE orders MODIFY id INT AUTO_INCREMENT", signalledModels, "outbox: true")
	for _, prepared := range []bool{false, true} {
		w.exec("TRUNCATE orders")
		told := make(chan string, 10)
		db := w.gorm(prepared, func(_ context.Context, changes []gormplugin.Change) error {
			for _, c := range changes {
				told <- fmt.Sprintf("%s:%s>%s:%s", c.Before["id"], c.Before["user_id"], c.After["id"], c.After["user_id"])
			}
			return nil
		})
		expect := func(err error, changes ...string) {
			t.Helper()
			require.NoError(t, err)
			for _, change := range changes {
				w.eventually(func() error { return equal("a change was told", true, len(told) > 0) })
				require.Equal(t, change, <-told)
			}
			require.Empty(t, told)
			w.Sync()
		}
		expect(db.Create([]gormOrder{{UserID: 7}, {UserID: 7}}).Error, ":>1:7", ":>2:7")
		w.requireData("order:2", `{"user_id":7}`)
		w.plant("list:7", "list:8", "list:99")
		expect(db.Model(&gormOrder{}).Where("user_id = ?", 7).Update("user_id", 8).Error, "1:7>1:8", "2:7>2:8")
		require.Equal(t, []string{"list:99"}, w.present("list:7", "list:8", "list:99"))
		expect(db.Save(&gormOrder{ID: 1, UserID: 9}).Error, "1:8>1:9")
		expect(db.Save([]gormOrder{{ID: 1, UserID: 5}}).Error, "1:9>1:5")

		undo := errors.New("undo")
		doomed := func(tx *gorm.DB) error { return errors.Join(tx.Create(&gormOrder{ID: 50}).Error, undo) }
		require.ErrorIs(t, db.Transaction(doomed), undo)
		expect(db.Transaction(func(tx *gorm.DB) error {
			require.ErrorIs(t, tx.Transaction(doomed), undo)
			err := tx.Delete(&gormOrder{}, 2).Error
			require.Empty(t, told, "before the commit")
			return err
		}), "2:8>:")
		w.requireData("order:2", tombstone)
		w.requireData("order:50", absent)
		require.NotEmpty(t, w.present("list:99"))

		expect(db.Table("orders").Where("id = 1").Update("id", 3).Error, "1:5>:", ":>:")
		require.Empty(t, w.present("list:99"), "a new primary key sweeps")
		require.ErrorContains(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&gormOrder{}).Error, "needs a transaction")
	}

	stuck := make(chan struct{})
	defer close(stuck)
	for i, broken := range []func() error{func() error { return errors.New("down") }, func() error { panic("bug") }, func() error { <-stuck; return nil }} {
		db := w.gorm(false, func(context.Context, []gormplugin.Change) error { return broken() })
		require.NoError(t, db.Create(&gormOrder{ID: 60 + i, UserID: 1}).Error)
		w.awaitData(fmt.Sprint("order:", 60+i), `{"user_id":1}`)
	}
	require.Empty(t, w.rejects())
}
