package test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

const (
	usersTable = "CREATE TABLE users (name VARCHAR(30) PRIMARY KEY, v INT); INSERT INTO users VALUES ('ann', 1), ('bob', 1)"
	// witnessModel is one that sampling can check, so that a test can tell that rounds have run.
	witnessModel = "\n  witness: {table: users, key: \"witness:{name}\", strategy: upsert}"
)

var quickSampling = section("proof", "{interval: 50ms}")

// awaitSampling returns once sampling has checked some more keys.
func (w *world) awaitSampling() {
	w.t.Helper()
	before := w.Metric("unstale_proof_checked_total")
	w.eventually(func() error {
		return equal("more keys are checked", true, w.Metric("unstale_proof_checked_total") >= before+20)
	})
}

// sweepsEnd runs statements that cause sweeps, and waits until those have ended.
func (w *world) sweepsEnd(statements string) {
	w.t.Helper()
	w.session(statements)
	w.awaitSweeps()
}

var onlyDoubts = regexp.MustCompile(`"still waiting for: (\d+ keys? in doubt, which [^;"]+(; )?)+"`)

// awaitSweeps waits until nothing keeps a sync from answering but keys in doubt.
func (w *world) awaitSweeps() {
	w.t.Helper()
	w.eventually(func() error {
		err := w.Try("POST /v1/sync?timeout=500ms", "", nil)
		if err != nil && onlyDoubts.MatchString(err.Error()) {
			return nil
		}
		return err
	})
}

func (w *world) doubts(model string) (keys []string) {
	w.t.Helper()
	for _, doubt := range testenv.Call[api.List[api.Doubt]](w.Unstale, "GET /v1/models/"+model+"/doubts", "").Items {
		keys = append(keys, doubt.Key)
	}
	return keys
}

func (w *world) explain(key string) api.Explanation {
	w.t.Helper()
	return testenv.Call[api.Explanation](w.Unstale, "GET /v1/explain?key="+url.QueryEscape(key), "")
}

func (w *world) requireHealthy() {
	w.t.Helper()
	w.eventually(func() error { return equal("the problems", "", strings.Join(w.Status().Problems, "\n")) })
}

func TestKeysInDoubtStayAndKeepTheirModelFromBeingFresh(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]option{"SQLite": func(*world) {}, "MySQL": sharedState} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := start(t, usersTable, `
  user: {table: users, key: "user:{name}", strategy: invalidate, compare: {v: v}, second_delete: 0}`+witnessModel, quickSampling, state)
			w.Job("/v1/backfills", `{"model":"witness"}`)
			theirs := []string{"user:online", "user:next_id", "user:bob:reset-token"}
			w.redis.SAdd(ctx, theirs[0], "ann")
			w.redis.Set(ctx, theirs[1], 1042, 0)
			w.redis.Set(ctx, theirs[2], "secret", time.Hour)
			w.plant("user:ann", "user:bob")
			w.awaitSampling()
			w.requireHealthy()
			require.Equal(t, theirs, w.present(theirs...))

			explained := testenv.Call[string](w.Unstale, "GET /v1/explain?key=user:bob:reset-token", "")
			require.Contains(t, explained, `"verdict":"in_doubt"`)
			require.NotContains(t, explained, "secret")
			require.Equal(t, "the application's", w.explain("user:ann").Cached)
			require.Contains(t, w.refused(422, "POST /v1/repairs", `{"key":"user:next_id"}`), "left alone")
			output, code := w.cli("doctor")
			require.Zero(t, code, output)
			require.Contains(t, output, `except: ["user:bob:reset-token", "user:next_id", "user:online"]`)

			w.unlogged("DELETE FROM users WHERE name = 'bob'")
			w.sweepsEnd("RENAME TABLE users TO old, old TO users")
			require.Equal(t, append([]string{"user:bob"}, theirs...), w.doubts("user"))
			require.Empty(t, w.present("user:ann"))
			w.Stop()
			w.Start()
			w.awaitSweeps()
			w.awaitBlocked("in doubt")
			w.SyncModel("witness")
			w.eventually(func() error {
				return equal("freshness is published for witness and user", "[true false]",
					fmt.Sprint([]bool{w.redis.HExists(ctx, "unstale:fresh", "witness").Val(), w.redis.HExists(ctx, "unstale:fresh", "user").Val()}))
			})
			status := w.Status()
			require.True(t, status.Ready && !status.Healthy && status.Models[0].LagSeconds == nil)
			require.Contains(t, strings.Join(status.Problems, "\n"), `user: a sweep left 4 keys in doubt ("user:bob", "user:online"`)
			w.Job("/v1/reconciliations", `{"model":"user"}`) // it does not wait for them

			w.redis.PExpire(ctx, "user:bob:reset-token", time.Millisecond)
			w.eventually(func() error { return equal("the count in doubt", 3.0, w.Metric("unstale_keys_in_doubt")) })
			for line, want := range map[string]string{"keep user user:online --pattern user:next{*}": "Kept 2 keys; 1 left", "keep user user:*": "no key to keep"} {
				output, _ := w.cli(append([]string{"doubts"}, strings.Fields(line)...)...)
				require.Contains(t, output, want)
			}
			for _, step := range [][2]string{{"keep", "Kept 1 key; 0 left"}, {"reopen", "Reopened 1 key; 1 left"}} {
				output, _ = w.cli("doubts", step[0], "user", "user:bob")
				require.Contains(t, output, step[1])
			}
			for _, body := range []string{"", "{}", `{"keys":null}`, `{"keys":[]}`, `{"all":true,"keys":["user:bob"]}`} {
				require.Error(t, w.Try("POST /v1/models/user/doubts/delete", body, nil), body)
			}
			w.refused(422, "POST /v1/models/user/doubts/delete?keys=user:bob", `{"all":true}`)
			output, _ = w.cli("doubts", "delete", "user", "--all")
			require.Contains(t, output, "Deleted 1 key; 0 left")
			w.Sync()
			w.requireHealthy()

			// What was kept is not asked about again, and stays even once the model claims every key.
			w.commit("RENAME TABLE users TO old, old TO users")
			w.reconfigure("models", `{user: {table: users, key: "user:{name}", strategy: invalidate, owns: all}}`)
			w.plant("user:ann", "user:bob")
			w.commit("TRUNCATE users")
			for _, body := range []string{`{"all":true}`, `{"patterns":["user:{*}"]}`} {
				require.Contains(t, w.refused(http.StatusConflict, "POST /v1/models/user/doubts/reopen", body), "would be deleted")
			}
			output, _ = w.cli("doubts", "user", "--kept")
			require.Equal(t, "user:next_id\nuser:online\n", output)
			require.Equal(t, theirs[:2], w.present(append(theirs, "user:ann", "user:bob")...))
		})
	}
}

func TestAKeptKeyIsTheModelsAgainOnceARowNamesIt(t *testing.T) {
	t.Parallel()
	// On a shared server, the statement would sweep the models of other tests.
	w := start(t, usersTable, `{user: {table: users, key: "user:{name}", strategy: invalidate, second_delete: 0}}`, ownMySQL(testenv.UsualGTIDs()))
	for _, format := range []string{"ROW", "STATEMENT"} {
		w.plant("user:bob")
		w.sweepsEnd("TRUNCATE users")
		testenv.Call[models.Settled](w.Unstale, "POST /v1/models/user/doubts/keep", `{"all":true}`)
		require.Contains(t, w.explain("user:bob").Note, "was kept")
		w.redis.Del(ctx, "user:bob")
		w.sweepsEnd("SET binlog_format = " + format + "; INSERT INTO users VALUES ('bob', 2)")
		w.plant("user:bob")
		w.sweepsEnd("TRUNCATE users")
		require.Equal(t, []string{"user:bob"}, w.doubts("user"), format)
	}
}

func TestExceptionsAndConstantKeysComeBeforeTemplates(t *testing.T) {
	t.Parallel()
	const specs = `
  user: {table: users, key: "user:{name}", strategy: invalidate, owns: all, second_delete: 0, except: ["user:online", "user:{*}:lock"]}
  count: {table: users, key: "user:count", strategy: rebuild, query: SELECT COUNT(*) AS n FROM users}
  pages: {table: users, key: "pages:{name}:{*}", strategy: invalidate, second_delete: 0, except: "pages:{*}:views"}
  row: {table: users, key: "row:{name}", strategy: upsert, except: "row:online"}
  wp: {table: users, key: ["wp:{name}", "wp:alloptions"], strategy: invalidate, compare: {v: v}}` + witnessModel
	w := start(t, usersTable, specs, quickSampling)
	theirs := []string{"user:online", "user:ann:lock", "pages:ann:views", "row:online"}
	w.plant(append(theirs, "pages:ann:1")...)
	w.commit("BEGIN; INSERT INTO users VALUES ('online', 1), ('count', 1), ('ann:lock', 1); UPDATE users SET v = 2; COMMIT") // one second delete
	w.awaitSecondDeletes()
	w.plant("wp:alloptions")
	w.Job("/v1/backfills", `{"model":"row"}`)
	w.awaitSampling()
	w.requireHealthy()
	w.requireData("user:count", `{"n":5}`)
	require.Equal(t, append(theirs, "wp:alloptions"), w.present(append(theirs, "wp:alloptions", "pages:ann:1")...))
	require.Contains(t, w.refused(422, "GET /v1/explain?key=user:online", ""), "models.user.except leaves it out")

	w.plant("user:nobody")
	w.commit("TRUNCATE users")
	require.Equal(t, theirs, w.present(append(theirs, "user:nobody", "wp:alloptions")...))
	require.Equal(t, "the application's", w.redis.Get(ctx, "row:online").Val())

	// A new exception sweeps nothing, and one that is taken away leaves keys that may be stale.
	w.plant("user:nobody")
	w.reconfigure("models", strings.Replace(specs, `"user:online"`, `"user:on{*}", "user:other"`, 1))
	w.Sync()
	require.Len(t, w.present("user:nobody", "user:online"), 2)
	w.reconfigure("models", strings.Replace(specs, `"user:online", `, "", 1))
	w.Sync()
	require.Equal(t, []string{"user:ann:lock"}, w.present("user:ann:lock", "user:online"))
}

func TestWhatUnstaleWroteOrARowNamesIsSweptWhateverItHolds(t *testing.T) {
	t.Parallel()
	w := start(t, `CREATE TABLE t (a VARCHAR(30) COLLATE utf8mb4_bin, b VARCHAR(30) CHARACTER SET latin1, v INT, PRIMARY KEY (a))`, `
  page: {table: t, key: "page:{a}", strategy: upsert}
  tag: {table: t, key: "tag:{a}", strategy: set, member: "{v}"}
  gen: {table: t, key: "gen:{a}", strategy: generation}
  app:
    table: t
    key: ["pair:{a}:{b}", "title:{a|replace(' ','_')}", "lower:{a|lower}", "list:{a}:{*}", "twice:{a|lower}:{a}"]
    strategy: invalidate
    second_delete: 0`)
	w.commit("INSERT INTO t VALUES ('Help:Main page_1', 'x:y', 1)")
	named := []string{"pair:Help:Main page_1:x:y", "title:Help:Main_page_1", "lower:help:main page_1", "list:Help:Main page_1:by:date", "twice:help:main page_1:Help:Main page_1"}
	theirs := []string{"page:views", "tag:count", "gen:note", "pair:😀:😀"}
	w.plant(append(named, theirs...)...)
	w.sweepsEnd("RENAME TABLE t TO old, old TO t")
	require.Equal(t, theirs, w.present(append(named, theirs...)...))
	require.Equal(t, theirs[3:], w.doubts("app"), "the others are of types that their models never hold")

	// The first sweep must not have taken away what shows that unstale wrote them.
	generation := w.redis.Get(ctx, "gen:Help:Main page_1").Val()
	w.redis.Del(ctx, theirs[3])
	w.commit("TRUNCATE t")
	require.Equal(t, theirs[:3], w.present(append(theirs, "page:Help:Main page_1", "tag:Help:Main page_1")...))
	require.Greater(t, w.redis.Get(ctx, "gen:Help:Main page_1").Val(), generation)
	w.requireHealthy()
}

func TestSamplingDeletesOnlyWhatUnstaleWroteOrCompareProvesStale(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable+"; INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)", `
  app: {table: t, key: "users::{id}", strategy: invalidate, compare: {v: v}}
  t: {table: t, key: "t:{id}", strategy: upsert}
  s: {table: t, key: "s:{v}", strategy: set, member: "{id}"}`, quickSampling)
	w.Job("/v1/repairs", `{"key":"t:1"}`)
	missing := []string{"users::997", "users::998", "users::999"}
	w.redis.MSet(ctx, missing[0], `{"id":0,"v":0}`, missing[1], "", missing[2], "\xac\xed\x00\x05sr\x00+org.springframework.cache.support.NullValue")
	w.awaitSampling()
	w.requireHealthy()
	require.Equal(t, missing, w.present(missing...))
	require.Equal(t, models.Drift{Unverified: 3, NoRow: 3}, w.Job("/v1/reconciliations", `{"model":"app","dry_run":true}`).Progress.Drift)
	require.Equal(t, models.NoRow, w.explain(missing[2]).Verdict)

	w.plant("t:2")
	w.redis.SAdd(ctx, "s:2", "someone")
	w.redis.Set(ctx, "users::1", `{"v":0}`, 0)
	w.eventually(func() error {
		status := w.Status()
		return equal("each model has a wrong key", true, status.Models[0].Wrong > 0 && status.Models[1].Wrong > 1 && status.Models[2].Wrong > 1)
	})
	w.awaitGone("users::1")
	require.Equal(t, []string{"the application's", "someone"}, []string{w.redis.Get(ctx, "t:2").Val(), w.cached("s:2")})

	// A key whose row has gone looks like one that says so. A reconciliation cannot leave that.
	w.Job("/v1/reconciliations", `{"model":"app"}`)
	require.Empty(t, w.present(missing...))
}

func TestDeploymentsThatShareATemplateLeaveEachOthersKeys(t *testing.T) {
	t.Parallel()
	a := start(t, plainTable, bothModels, quickSampling)
	// The second has the same database and config on a server of its own, as shards do.
	b := start(t, plainTable, bothModels, quickSampling, ownMySQL(false), func(b *world) { b.name, b.server, b.redis = a.name, a.server, a.redis })
	a.commit("INSERT INTO t VALUES (1, 1)")
	b.commit("INSERT INTO t VALUES (2, 2)")
	for _, w := range []*world{a, b} {
		w.awaitSecondDeletes()
		require.Zero(t, w.Metric("unstale_sweeps_total"))
	}
	a.plant("app:1", "app:2")
	all := []string{"t:1", "t:2", "app:1", "app:2"}
	for _, w := range []*world{a, b} {
		w.awaitSampling()
		w.requireHealthy()
		require.Zero(t, w.Job("/v1/reconciliations", `{"model":"t"}`).Progress.Drift)
	}
	require.Equal(t, all, a.present(all...))
	output, _ := a.cli("doctor")
	require.Contains(t, output, "another deployment keeps these keys")

	b.Stop() // its keys are still its own
	a.unlogged("UPDATE t SET v = 5")
	a.sweepsEnd("RENAME TABLE t TO old, old TO t")
	a.requireData("t:1", row(1, 5))
	require.Equal(t, []string{"t:1", "t:2", "app:2"}, a.present(all...))
	require.Equal(t, []string{"t:2", "app:2"}, append(a.doubts("t"), a.doubts("app")...))
}

func TestADeploymentThatLostItsStateDoesNotShareWithItself(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, bothModels)
	w.commit("INSERT INTO t VALUES (1, 1)")
	w.Stop()
	w.exec("DELETE FROM t")
	w.plant("app:1")
	require.NoError(t, os.RemoveAll(filepath.Join(w.Dir, ".unstale")))
	w.Configure(strings.Replace(w.config(), w.mysql.Address(), strings.Replace(w.mysql.Address(), "127.0.0.1", "localhost", 1), 1))
	w.Start()
	w.Sync()
	require.Empty(t, w.present("t:1", "app:1"))
}

func TestASweepReadsATableWithoutAnIndexOnce(t *testing.T) {
	t.Parallel()
	const rows = 50_000
	w := start(t, "CREATE TABLE o (id INT PRIMARY KEY, city VARCHAR(20)); INSERT INTO o SELECT i, IF(i % 9, CONCAT('c', i), NULL) FROM "+numbers(rows),
		`{o: {table: o, key: "city:{city}", strategy: invalidate, second_delete: 0}}`, ownMySQL(testenv.UsualGTIDs()))
	var keys []string
	for i := range 20_000 {
		keys = append(keys, fmt.Sprint("session:", i))
	}
	cached := []string{"city:c1", "city:c20002", "city:c49999"}
	for i := range 50 {
		cached = append(cached, fmt.Sprint("city:c", 900*i+1))
	}
	w.plant(append(append(keys, cached...), "city:c9", "city:")...)
	before := w.counter("Handler_read_next") + w.counter("Handler_read_rnd_next")
	w.sweepsEnd("RENAME TABLE o TO old, old TO o")
	require.Empty(t, w.present(cached...))
	require.ElementsMatch(t, []string{"city:c9", "city:"}, w.doubts("o"))
	require.Less(t, w.counter("Handler_read_next")+w.counter("Handler_read_rnd_next")-before, 3*rows)
}

func TestWorkersKeepToTheirKeyspacesWhateverAWorkflowSays(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, `{t: {table: t, key: "t:{id}", strategy: upsert}, old: {table: t, key: "old:{id}", strategy: invalidate}}`)
	w.commit("INSERT INTO t VALUES (1, 1)")
	fingerprint := w.inputs(1)[0].Work[1].Fingerprint
	w.reconfigure("models", `{t: {table: t, key: "t:{id}", strategy: upsert}, pages: {table: t, key: "pages:{id}:{*}", strategy: invalidate}}`)
	theirs := []string{"session:1", "t:next_id", "old:x", "pages:x:1"}
	w.plant(append(theirs, "old:2")...)
	run := func(workflow string, input any) error {
		started, err := w.temporal.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: w.Status().Temporal.TaskQueue}, workflow, input)
		require.NoError(t, err)
		return started.Get(ctx, nil)
	}
	for _, model := range []string{"t", "old", "pages", "none", ""} {
		work := func(reach models.TargetKind, keys ...string) models.Work {
			return models.Work{Scope: models.Scope{Model: model, Kind: reach}, Fingerprint: fingerprint, Targets: models.TargetsOf(keys)}
		}
		batch := models.Batch{Work: []models.Work{
			work(models.Keys, append(theirs, "old:2", "unstale:fresh")...), work(models.Patterns, "session:{*}", "{*}", "pages:{*}"), work(models.Whole, "why"),
		}}
		require.ErrorContains(t, run(models.ApplyWorkflow, batch), "in no keyspace of their model")

		retired := &models.Keyspace{Templates: []string{"session:{*}"}}
		for _, task := range []models.Task{{Model: model, Retired: retired, RateLimit: 100}, {Model: model, Keys: theirs, RateLimit: 100}} {
			err := run("Purge", models.JobRun{Job: models.Job{Kind: models.PurgeJob, Task: task}})
			if task.Retired != nil {
				require.ErrorContains(t, err, "no such retired keyspace")
			}
		}
	}
	require.Equal(t, theirs, w.present(append(theirs, "old:2")...), "the retired model's key is deleted")
	require.Contains(t, testenv.Call[string](w.Unstale, "GET /v1/rejects", ""), `"kind":"workflow"`)
}

func TestKeysAreStillDeletedAfterTheirColumnHasChangedType(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, bothModels)
	w.commit("ALTER TABLE t MODIFY id VARCHAR(9)")
	w.plant("app:abc")
	w.commit("INSERT INTO t VALUES ('abc', 1)")
	require.Empty(t, w.present("app:abc"))
	require.Contains(t, w.letters("")[0].Cause, "restart it")
}

func TestTheDatabasesInAnOpenDataDirAreHiddenFromOtherUsers(t *testing.T) {
	t.Parallel()
	w := prepare(t, plainTable, plainModel, section("temporal", "{}"))
	dir := filepath.Join(w.Dir, ".unstale")
	require.NoError(t, errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)))
	for range 2 { // the second start finds them as an earlier version left them
		w.Start()
		w.commit("REPLACE INTO t VALUES (1, 1)")
		files, _ := filepath.Glob(filepath.Join(dir, "*.db*"))
		require.GreaterOrEqual(t, len(files), 4)
		for _, file := range files {
			info, err := os.Stat(file)
			require.NoError(t, err)
			require.EqualValues(t, 0o600, info.Mode(), file)
			require.NoError(t, os.Chmod(file, 0o644))
		}
		w.Stop()
	}
}
