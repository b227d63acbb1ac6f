package test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

// plainRow is a row of plainTable.
type plainRow struct {
	ID int `json:"id"`
	V  int `json:"v"`
}

type plainCache = client.Cache[int, plainRow]

func loadPlainRows(db *sql.DB) client.Loader[int, plainRow] {
	return func(ctx context.Context, ids []int) (rows []plainRow, err error) {
		for _, id := range ids {
			var r plainRow
			if err := db.QueryRowContext(ctx, "SELECT id, v FROM t WHERE id = ?", id).Scan(&r.ID, &r.V); err == nil {
				rows = append(rows, r)
			} else if !errors.Is(err, sql.ErrNoRows) {
				return nil, err
			}
		}
		return rows, nil
	}
}

// readerOptions are for one of bothModels.
func (w *world) readerOptions(model string, format *client.Format[plainRow]) client.Options[int, plainRow] {
	return client.Options[int, plainRow]{
		Tier: client.Seconds, Model: model, Format: format, Load: loadPlainRows(w.db), LoadTimeout: time.Minute,
		Key: func(id int) string { return fmt.Sprint(model, ":", id) }, ID: func(r plainRow) int { return r.ID },
	}
}

// reader makes a client, and runs it until the test ends.
func (w *world) reader(options client.Options[int, plainRow]) *plainCache {
	w.t.Helper()
	c, err := client.New(w.redis, options)
	require.NoError(w.t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w.t, c.Run(w.t.Context())) })
	w.t.Cleanup(running.Wait)
	return c
}

func (w *world) requireRead(c *plainCache, id, v int) {
	w.t.Helper()
	got, err := c.Get(ctx, id)
	require.NoError(w.t, err)
	require.Equal(w.t, plainRow{id, v}, got)
}

// awaitRead reads row 1 until it has this value, and the read adds to a count.
func (w *world) awaitRead(c *plainCache, v int, count func(client.Stats) uint64) {
	w.t.Helper()
	w.eventually(func() error {
		before := count(c.Stats())
		got, err := c.Get(ctx, 1)
		return errors.Join(err, equal("v", v, got.V), equal("the count", before+1, count(c.Stats())))
	})
}

func TestTheClientFollowsTheService(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{"one server": nil, "cluster": {onCluster}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, plainTable+"; INSERT INTO t SELECT i, 0 FROM "+numbers(50), bothModels, options...)
			w.Sync()
			for model, format := range map[string]*client.Format[plainRow]{"t": nil, "app": client.JSON[plainRow]()} {
				w.commit("UPDATE t SET v = 1")
				o := w.readerOptions(model, format)
				ids := []int{1, 2, 3, 4, 5, 6, 7, 8, 99}
				require.NoError(t, w.reader(o).Invalidate(ctx, ids...))

				overtaken := o
				overtaken.Load = func(ctx context.Context, ids []int) ([]plainRow, error) {
					defer w.commit("UPDATE t SET v = 2")
					return o.Load(ctx, ids)
				}
				slow := w.reader(overtaken)
				_, err := slow.GetMany(ctx, ids[:8])
				require.NoError(t, err)
				require.EqualValues(t, 8, slow.Stats().Refusals, model)

				o.LocalSize = 100
				o.LocalTTL = time.Hour
				c := w.reader(o)
				rows, err := c.GetMany(ctx, ids)
				require.NoError(t, err)
				require.Len(t, rows, 8)
				for id, got := range rows {
					require.Equal(t, plainRow{id, 2}, got)
				}
				inProcess := func(s client.Stats) uint64 { return s.LocalHits }
				w.awaitRead(c, 2, inProcess)
				w.commit("UPDATE t SET v = 3")
				w.awaitRead(c, 3, inProcess)
			}
		})
	}
}

func TestReadersAndWritersAtOnceLeaveNothingStale(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable+"; INSERT INTO t VALUES (0, 0), (1, 0), (2, 0)", bothModels)
	var caches []*plainCache
	var stops []func()
	for model, format := range map[string]*client.Format[plainRow]{"t": nil, "app": client.JSON[plainRow]()} {
		o := w.readerOptions(model, format)
		caches = append(caches, w.reader(o))
		o.RefreshAfter = 5 * time.Millisecond
		for _, c := range []*plainCache{caches[len(caches)-1], w.reader(o)} {
			stops = append(stops, w.background(func(int) error {
				time.Sleep(time.Millisecond)
				_, err := c.GetMany(ctx, []int{0, 1, 2})
				return err
			}))
		}
	}
	for v := 1; v <= 20; v++ {
		w.commit("UPDATE t SET v = ? WHERE id = ?", v, v%3)
		for _, c := range caches {
			w.requireRead(c, v%3, v)
		}
	}
	for _, stop := range stops {
		stop()
	}
}

func TestBoundedReadsMySQLWhileTheModelIsPausedOrTheServiceDead(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable+"; INSERT INTO t VALUES (1, 1)", plainModel)
	o := w.readerOptions("t", nil)
	o.Tier = client.Bounded
	o.MaxStaleness = 1500 * time.Millisecond
	c := w.reader(o)
	hits := func(s client.Stats) uint64 { return s.Hits }
	bypasses := func(s client.Stats) uint64 { return s.Bypasses }
	w.awaitRead(c, 1, hits)

	pause := testenv.Call[models.Switch](w.Unstale, "POST /v1/switches", `{"model":"t","paused":true,"reason":"a test"}`)
	w.exec("UPDATE t SET v = 2")
	w.awaitRead(c, 2, bypasses)
	testenv.Call[models.Switch](w.Unstale, fmt.Sprint("DELETE /v1/switches/", pause.ID), "")
	w.awaitRead(c, 2, hits)

	w.Kill()
	w.exec("UPDATE t SET v = 3")
	w.awaitRead(c, 3, bypasses)
	w.requireData("t:1", row(1, 2))
}

func TestTheClientFillsFromAReplicaOnlyWhenItHasCaughtUp(t *testing.T) {
	t.Parallel()
	gtids := testenv.UsualGTIDs()
	primary, replica := testenv.StartMySQL(t, gtids), testenv.StartMySQL(t, gtids)
	w := &world{t: t, db: primary.Database(t, "shop"), redis: testenv.StartRedis(t).Client}
	w.exec(plainTable + "; INSERT INTO t VALUES (1, 1)")
	replica.Follow(t, primary, 0)
	follower := replica.Open(t, "shop")
	replicaLoads := 0
	w.eventually(func() error { return follower.QueryRow("SELECT v FROM t").Scan(new(int)) })
	reader := func(maxWait time.Duration) *plainCache {
		o := w.readerOptions("t", nil)
		o.Replica = &client.Replica[int, plainRow]{
			CatchUp: client.GTIDs(w.db, follower, maxWait),
			Load: func(ctx context.Context, ids []int) ([]plainRow, error) {
				replicaLoads++
				return loadPlainRows(follower)(ctx, ids)
			},
		}
		return w.reader(o)
	}

	testenv.Exec(t, replica.Root, "STOP REPLICA SQL_THREAD")
	w.exec("INSERT INTO t VALUES (2, 2), (3, 3)")
	hasty := reader(10 * time.Millisecond)
	w.requireRead(hasty, 2, 2)
	require.Zero(t, replicaLoads)
	require.Equal(t, gtids, hasty.Stats().Errors == 0, "only the lack of GTIDs is a fault")

	testenv.Exec(t, replica.Root, "START REPLICA SQL_THREAD")
	w.requireRead(reader(20*time.Second), 3, 3)
	require.Equal(t, gtids, replicaLoads == 1)
}
