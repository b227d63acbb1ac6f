// Package test runs unstale as a user does, on real servers.
package test

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/unstale/unstale/internal/testenv"
)

var (
	ctx    = context.Background()
	script = testenv.NewScript(func() int { return 1 })

	// Tests share these unless they need to break them. Each has its own database, user, Redis and
	// task queue.
	sharedMySQL    = sync.OnceValue(func() *testenv.MySQL { return testenv.StartMySQL(script, testenv.UsualGTIDs()) })
	sharedTemporal = sync.OnceValue(func() *testenv.Temporal { return testenv.StartTemporal(script) })
	binary         = sync.OnceValue(func() string {
		if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			return testenv.Build(script, "-race")
		}
		return testenv.Build(script)
	})
	databases atomic.Int32
)

func TestMain(m *testing.M) { script.Exit(m.Run()) }

// A world is one deployment and its servers.
type world struct {
	*testenv.Unstale
	t        *testing.T
	mysql    *testenv.MySQL
	temporal *testenv.Temporal
	server   *testenv.Redis
	redis    redis.UniversalClient
	name     string // of the database
	db       *sql.DB
	// sections are those of the config, as YAML, by name.
	sections      map[string]string
	secondDeletes int // that have been waited for
	// fallbackAfter is long on the shared Temporal. Other tests can keep that busy for over a second,
	// and the fallback would then delete keys and start workflows that this test does not expect.
	fallbackAfter string
}

// An option changes a world before anything is made in it.
type option func(*world)

func section(name, yaml string) option { return func(w *world) { w.sections[name] = yaml } }

func onMySQL(m *testenv.MySQL) option { return func(w *world) { w.mysql = m } }

func ownMySQL(gtids bool, args ...string) option {
	return func(w *world) { w.mysql = testenv.StartMySQL(w.t, gtids, args...) }
}

func ownTemporal(w *world) { w.temporal = testenv.StartTemporal(w.t) }

func inCluster(c *testenv.Cluster) option {
	return func(w *world) { w.server, w.redis = c.Nodes[0], c.Client }
}

func onCluster(w *world) { inCluster(testenv.StartCluster(w.t))(w) }

// sharedState keeps the state in MySQL, as several instances need.
func sharedState(w *world) {
	m, name := sharedMySQL(), w.name+"_state"
	m.Database(w.t, name)
	testenv.Exec(w.t, m.Root, fmt.Sprintf("GRANT CREATE, ALTER, INDEX, INSERT, UPDATE, DELETE ON %s.* TO %[1]s", name))
	w.sections["state"] = fmt.Sprintf("{url: %q}", m.URL(name))
}

// prepare makes a world, and does not start unstale.
func prepare(t *testing.T, schema, models string, options ...option) *world {
	t.Helper()
	w := &world{t: t, name: fmt.Sprint("db", databases.Add(1)), sections: map[string]string{"proof": "{keys: 0}"}, fallbackAfter: "1s"}
	for _, option := range options {
		option(w)
	}
	if w.mysql == nil {
		w.mysql = sharedMySQL()
	}
	if w.temporal == nil {
		w.temporal, w.fallbackAfter = sharedTemporal(), "1h"
	}
	if w.server == nil {
		w.server = testenv.StartRedis(t)
		w.redis = w.server.Client
	}
	w.db = w.mysql.Database(t, w.name)
	w.exec(schema)
	w.sections["models"] = models
	w.Unstale = w.instance()
	return w
}

// start makes a world, and returns once unstale is ready.
func start(t *testing.T, schema, models string, options ...option) *world {
	t.Helper()
	w := prepare(t, schema, models, options...)
	w.Start()
	return w
}

func (w *world) config() string {
	sections := map[string]string{
		"mysql":    fmt.Sprintf("{url: %q}", w.mysql.URL(w.name)),
		"redis":    fmt.Sprintf("{url: %q}", w.server.URL()),
		"temporal": fmt.Sprintf("{address: %q, ui: %q, fallback_after: %s}", w.temporal.Address(), w.temporal.UI, w.fallbackAfter),
	}
	var text strings.Builder
	for _, name := range []string{"mysql", "redis", "temporal", "state", "sources", "limits", "jobs", "proof", "models"} {
		if yaml := cmp.Or(w.sections[name], sections[name]); yaml != "" {
			fmt.Fprintf(&text, "%s: %s\n", name, yaml)
		}
	}
	return strings.ReplaceAll(text.String(), "$DB", w.name)
}

// instance prepares another unstale on the same config. Its log must end with no race and no secret.
func (w *world) instance(args ...string) *testenv.Unstale {
	u := testenv.NewUnstale(w.t, binary(), w.config())
	u.Args = args
	w.t.Cleanup(func() {
		if u.Child == nil {
			return
		}
		log, _ := os.ReadFile(u.Log)
		for _, bad := range []string{"DATA RACE", "panic", testenv.Password, testenv.Token} {
			if strings.Contains(string(log), bad) {
				w.t.Errorf("the log holds %q", bad)
			}
		}
		if w.t.Failed() {
			w.t.Logf("unstale's log:\n%s", log[max(len(log)-4000, 0):])
		}
	})
	return u
}

// reconfigure restarts unstale with a section replaced.
func (w *world) reconfigure(name, yaml string) {
	w.t.Helper()
	w.Stop()
	w.sections[name] = yaml
	w.Configure(w.config())
	w.Start()
}

func (w *world) exec(query string, args ...any) {
	w.t.Helper()
	testenv.Exec(w.t, w.db, query, args...)
}

// session runs statements on a connection that is then closed, with whatever they have set on it.
func (w *world) session(query string) {
	w.t.Helper()
	db := w.mysql.Open(w.t, w.name)
	testenv.Exec(w.t, db, query)
	require.NoError(w.t, db.Close())
}

// unlogged changes rows behind unstale's back.
func (w *world) unlogged(query string) {
	w.t.Helper()
	w.session("SET sql_log_bin = 0; " + query)
}

// commit runs statements, and waits until the cache reflects them.
func (w *world) commit(query string, args ...any) {
	w.t.Helper()
	w.exec(query, args...)
	w.Sync()
}

func (w *world) rows(query string, args ...any) [][]string {
	w.t.Helper()
	return testenv.Rows(w.t, w.db, query, args...)
}

// counter reads one of MySQL's status variables.
func (w *world) counter(name string) int {
	w.t.Helper()
	n, err := strconv.Atoi(w.rows("SHOW GLOBAL STATUS LIKE '" + name + "'")[0][1])
	require.NoError(w.t, err)
	return n
}

// queriesIn counts the queries on the world's database that are in a state, such as "User sleep".
// information_schema.processlist would fail whenever another test's statement holds an emoji.
func (w *world) queriesIn(state string) int {
	w.t.Helper()
	const dbColumn, stateColumn = 3, 6
	return len(slices.DeleteFunc(w.rows("SHOW PROCESSLIST"), func(r []string) bool { return r[dbColumn] != w.name || r[stateColumn] != state }))
}

// numbers is SQL for a table n(i) of 1 to count.
func numbers(count int) string {
	var digits []string
	sum := "1"
	for place := 1; place < count; place *= 10 {
		digits = append(digits, fmt.Sprintf("(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9) d%d", place))
		sum += fmt.Sprintf(" + %d * d%[1]d.d", place)
	}
	return fmt.Sprintf("(SELECT %s AS i FROM %s HAVING i <= %d) n", sum, strings.Join(digits, ", "), count)
}

const (
	absent    = "(absent)"
	tombstone = "null"
)

type entry struct {
	Fence   string
	Version json.RawMessage
	Data    json.RawMessage
}

// data is the entry's data, or absent.
func (e entry) data() string { return cmp.Or(string(e.Data), absent) }

// decode reads the answer to a GET as any language would.
func (w *world) decode(get *redis.StringCmd) (e entry) {
	w.t.Helper()
	value, err := get.Bytes()
	if !errors.Is(err, redis.Nil) {
		require.NoError(w.t, err)
		require.NoError(w.t, json.Unmarshal(value, &e), get)
	}
	return e
}

func (w *world) entry(key string) entry {
	w.t.Helper()
	return w.decode(w.redis.Get(ctx, key))
}

func (w *world) data(key string) string {
	w.t.Helper()
	return w.entry(key).data()
}

func (w *world) requireData(key, want string) {
	w.t.Helper()
	require.Equal(w.t, want, w.data(key), key)
}

func (w *world) awaitData(key, want string) {
	w.t.Helper()
	w.eventually(func() error { return equal(key, want, w.data(key)) })
}

func equal[T comparable](what string, want, got T) error {
	if got != want {
		return fmt.Errorf("%s is %v, not %v", what, got, want)
	}
	return nil
}

func (w *world) eventually(try func() error) {
	w.t.Helper()
	testenv.Eventually(w.t, try)
}

// awaitProblem waits until one of the status's problems has this text.
func (w *world) awaitProblem(text string) {
	w.t.Helper()
	w.eventually(func() error {
		problems := strings.Join(w.Status().Problems, "\n")
		return equal(fmt.Sprintf("%q among %q", text, problems), true, strings.Contains(problems, text))
	})
}

// purgeLog leaves MySQL only the binlog file that it is writing. It keeps a file for as long as the
// thread of a reader that has gone lingers.
func (w *world) purgeLog() {
	w.t.Helper()
	w.eventually(func() error {
		w.exec("PURGE BINARY LOGS TO ?", strings.Split(w.mysql.End(w.t), ":")[0])
		return equal("the count of files", 1, len(w.rows("SHOW BINARY LOGS")))
	})
}

// plant writes keys as an application would.
func (w *world) plant(keys ...string) {
	w.t.Helper()
	for _, key := range keys {
		require.NoError(w.t, w.redis.Set(ctx, key, "the application's", 0).Err())
	}
}

// present returns those of keys that are in Redis.
func (w *world) present(keys ...string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return w.redis.Exists(ctx, key).Val() == 0 })
}

// awaitGone waits until a key is not in Redis.
func (w *world) awaitGone(key string) {
	w.t.Helper()
	w.eventually(func() error { return equal(key+" is in Redis", false, len(w.present(key)) > 0) })
}

// workflows lists the deployment's workflows that fit a query, newest first.
func (w *world) workflows(query string) []*workflow.WorkflowExecutionInfo {
	w.t.Helper()
	query = fmt.Sprintf("TaskQueue = '%s' AND %s", w.Status().Temporal.TaskQueue, query)
	list, err := w.temporal.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query})
	require.NoError(w.t, err)
	return list.GetExecutions()
}

// awaitWorkflows waits until the list, which trails a little, has at least n.
func (w *world) awaitWorkflows(query string, n int) (found []*workflow.WorkflowExecutionInfo) {
	w.t.Helper()
	w.eventually(func() error {
		found = w.workflows(query)
		return equal("the count of "+query, n, min(len(found), n))
	})
	return found
}

// refused makes a call that must fail with that status, and returns its body.
func (w *world) refused(status int, call, body string, headers ...string) string {
	w.t.Helper()
	var refusal testenv.Refusal
	require.ErrorAs(w.t, w.Try(call, body, nil, headers...), &refusal, call)
	require.Equal(w.t, status, refusal.Status, refusal.Body)
	return refusal.Body
}

// cli runs the command, and returns all that it printed and its exit code.
func (w *world) cli(args ...string) (string, int) {
	cmd := w.Command(args...)
	output, _ := cmd.CombinedOutput()
	return string(output), cmd.ProcessState.ExitCode()
}

// background runs do again and again until the returned function is called.
func (w *world) background(do func(i int) error) (stop func()) {
	var stopped atomic.Bool
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && !stopped.Load(); i++ {
			err = do(i)
		}
		done <- err
	}()
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		require.NoError(w.t, <-done)
	})
	w.t.Cleanup(stop)
	return stop
}

// The table and model that most tests need.
const (
	plainTable = "CREATE TABLE t (id INT PRIMARY KEY, v INT)"
	plainModel = `{t: {table: t, key: "t:{id}", strategy: upsert}}`
	// bothModels adds the application's own keys.
	bothModels = `{t: {table: t, key: "t:{id}", strategy: upsert}, app: {table: t, key: "app:{id}", strategy: invalidate}}`
)

func row(id, v int) string { return fmt.Sprintf(`{"id":%d,"v":%d}`, id, v) }

// requireFresh compares every row of plainTable with its entry.
func (w *world) requireFresh(mayBeAbsent bool) {
	w.t.Helper()
	for _, r := range w.rows("SELECT id, v FROM t") {
		if got := w.data("t:" + r[0]); got != absent || !mayBeAbsent {
			require.Equal(w.t, fmt.Sprintf(`{"id":%s,"v":%s}`, r[0], r[1]), got)
		}
	}
}
