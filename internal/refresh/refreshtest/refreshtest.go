// Package refreshtest gives tests a Refresher on a real MySQL and Redis, without Temporal or a reader of the log.
package refreshtest

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/client/shared/cache"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/ownership"
	"github.com/unstale/unstale/internal/refresh"
	"github.com/unstale/unstale/internal/store"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

var (
	script    = testenv.NewScript(func() int { return 1 })
	server    = sync.OnceValue(func() *testenv.MySQL { return testenv.StartMySQL(script, testenv.UsualGTIDs()) })
	databases atomic.Int64
)

// Main runs a package's tests, and then stops the MySQL that they share.
func Main(m *testing.M) { script.Exit(m.Run()) }

// Connections is mysql.connections.
const Connections = 4

// Tables makes a and b, each with the rows 1 to 3, whose v is ten times their id.
const Tables = `CREATE TABLE a (id INT PRIMARY KEY, v INT); INSERT INTO a VALUES (1, 10), (2, 20), (3, 30);
	CREATE TABLE b LIKE a; INSERT INTO b SELECT * FROM a;`

// Env is a Refresher with a database, a Redis and a state of its own.
type Env struct {
	*refresh.Refresher
	DB    *sql.DB
	Redis redis.UniversalClient
	// StatePath is the SQLite file.
	StatePath string

	t *testing.T
}

// Start runs the SQL, and compiles the models, which are lines of a config's models section.
func Start(t *testing.T, schema, specs string) *Env {
	t.Helper()
	return StartOn(t, testenv.StartRedis(t).Client, schema, specs)
}

// StartOn is Start, with a given Redis.
func StartOn(t *testing.T, client redis.UniversalClient, schema, specs string) *Env {
	t.Helper()
	ctx, name := t.Context(), fmt.Sprint("shop", databases.Add(1))
	db := server().Database(t, name)
	testenv.Exec(t, db, schema)
	text := fmt.Appendf(nil, "mysql: {url: %q, connections: %d, query_timeout: 5m}\nredis: {url: \"redis://127.0.0.1\"}\nmodels:%s", server().URL(name), Connections, specs)
	c, problems := config.Parse("unstale.yaml", text, os.LookupEnv)
	require.False(t, problems.Fatal(), problems)
	primary, err := mysql.Open(ctx, c.MySQL, c.Limits)
	require.NoError(t, err)
	t.Cleanup(func() { _ = primary.Close() })
	compiled := primary.Compile(ctx, c.Models, &problems)
	require.False(t, problems.Fatal(), problems)
	statePath := filepath.Join(t.TempDir(), "state.db")
	state, err := store.OpenSQLite(ctx, statePath)
	require.NoError(t, err)
	t.Cleanup(func() { _ = state.Close() })

	keys := cache.New(client, c.MySQL.QueryTimeout.Std())
	owners := &ownership.Classifier{
		MySQL: primary, Cache: keys, Peers: &ownership.Peers{MySQL: primary, Cache: keys, Deployment: state.Deployment},
		Kept: func(model string) models.KeySet { return state.Snapshot().Kept[model] },
	}
	refresher := refresh.New(refresh.Deps{
		Catalog: compiled, MySQL: primary, Cache: keys, Owners: owners,
		Store: state, Metrics: metrics.New(compiled), Log: slog.New(slog.DiscardHandler),
	})
	return &Env{Refresher: refresher, DB: db, Redis: client, StatePath: statePath, t: t}
}

// Batch returns a batch of keys, each under the model that is named as its prefix.
func (e *Env) Batch(keys ...string) models.Batch {
	dirty := models.Dirty{}
	for _, key := range keys {
		model, _, _ := strings.Cut(key, ":")
		dirty.In(models.Scope{Model: model}).Add(key, "")
	}
	return e.Catalog.Batch(dirty, models.Origin{})
}

// Load caches keys, as Batch names them.
func (e *Env) Load(keys ...string) {
	e.t.Helper()
	outcome, err := e.Fill(e.t.Context(), e.Batch(keys...))
	require.NoError(e.t, err)
	require.Equal(e.t, len(keys), outcome.Published)
}

// Exec runs SQL that must succeed.
func (e *Env) Exec(query string) {
	e.t.Helper()
	testenv.Exec(e.t, e.DB, query)
}

// Set writes keys as an application would.
func (e *Env) Set(value string, keys ...string) {
	e.t.Helper()
	for _, key := range keys {
		require.NoError(e.t, e.Redis.Set(e.t.Context(), key, value, 0).Err())
	}
}

// Present returns those of keys that are in Redis.
func (e *Env) Present(keys ...string) []string {
	e.t.Helper()
	present, err := e.Cache.Present(e.t.Context(), keys)
	require.NoError(e.t, err)
	return present
}

// Data returns the data of an entry, which is empty if the key is absent or only claimed.
func (e *Env) Data(key string) string {
	e.t.Helper()
	values, err := e.Cache.Get(e.t.Context(), []string{key})
	require.NoError(e.t, err)
	if values[0] == nil {
		return ""
	}
	entry, _ := cache.ParseEntry(*values[0])
	return entry.Data
}

// Blockable returns a model of table a whose loads hang during Block. A locked table would not do:
// loads give up on one after a moment.
func Blockable(name string) string {
	const query = "SELECT v, GET_LOCK(DATABASE(), 300) + RELEASE_LOCK(DATABASE()) AS locks FROM a WHERE id = :id"
	return fmt.Sprintf("\n  %s: {table: a, key: %q, strategy: rebuild, query: %q}", name, name+":{id}", query)
}

// Block makes the loads of Blockable models hang, until unblock is called or the test ends.
func (e *Env) Block() (unblock func()) {
	e.t.Helper()
	conn, err := e.DB.Conn(e.t.Context())
	require.NoError(e.t, err)
	_, err = conn.ExecContext(e.t.Context(), "DO GET_LOCK(DATABASE(), 300)")
	require.NoError(e.t, err)
	unblock = sync.OnceFunc(func() {
		_, _ = conn.ExecContext(context.Background(), "DO RELEASE_LOCK(DATABASE())")
		_ = conn.Close()
	})
	e.t.Cleanup(unblock)
	return unblock
}

// AwaitBlocked returns once exactly n loads hang in a Block.
func (e *Env) AwaitBlocked(n int) {
	e.t.Helper()
	testenv.Eventually(e.t, func() error {
		waiting := testenv.Rows(e.t, e.DB, "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'")
		if len(waiting) != n {
			return fmt.Errorf("%d loads are blocked, not %d", len(waiting), n)
		}
		return nil
	})
}

// OpenLetters lists the keys of the open dead letters, sorted.
func (e *Env) OpenLetters() (keys []string) {
	e.t.Helper()
	letters, err := e.Store.Letters(e.t.Context(), store.LetterFilter{Status: models.Open}, 100)
	require.NoError(e.t, err)
	for _, letter := range letters {
		keys = append(keys, letter.Key)
	}
	slices.Sort(keys)
	return keys
}

// SettleFunc stands in for the wait for changes in flight.
type SettleFunc func()

// Settle calls f, unless it is nil.
func (f SettleFunc) Settle(context.Context, string) error {
	if f != nil {
		f()
	}
	return nil
}
