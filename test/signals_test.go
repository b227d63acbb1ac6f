package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"golang.org/x/sync/errgroup"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
)

const (
	signalledTable  = "CREATE TABLE orders (id INT PRIMARY KEY, user_id INT, version INT)"
	signalledModels = `
  order: {table: orders, key: "order:{id}", strategy: upsert, columns: [user_id], version_column: version}
  list: {table: orders, key: "list:{user_id}", strategy: invalidate, second_delete: 0}`
)

// withoutBinlog prepares a world whose user can read its tables, use the outbox, and no more.
func withoutBinlog(t *testing.T, schema, models, sources string, options ...option) *world {
	t.Helper()
	w := prepare(t, schema, models, append(options, section("sources", "{binlog: false, "+sources+"}"))...)
	testenv.Exec(t, w.mysql.Root, fmt.Sprintf(`REVOKE ALL PRIVILEGES, GRANT OPTION FROM %s; GRANT SELECT ON %[1]s.* TO %[1]s;
		GRANT CREATE, UPDATE, DELETE ON %[1]s.unstale_outbox TO %[1]s`, w.name))
	w.Start()
	return w
}

func (w *world) signal(body string) models.Receipt {
	w.t.Helper()
	return testenv.Call[models.Receipt](w.Unstale, "POST /v1/changes", strings.ReplaceAll(body, "$DB", w.name))
}

func (w *world) rejects() []models.Reject {
	w.t.Helper()
	return testenv.Call[api.List[models.Reject]](w.Unstale, "GET /v1/rejects", "").Items
}

func TestSignalsWorkWithoutTheBinlog(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, signalledTable+"; INSERT INTO orders VALUES (1, 7, 1), (2, 8, 1)", signalledModels, "")
	w.plant("list:6", "list:7", "list:8", "list:9")
	require.Equal(t, models.Receipt{Accepted: 1}, w.signal(`{"id":"a","table":"orders","row":{"id":"1"},"before":{"user_id":6}}`))
	w.Sync()
	w.requireData("order:1", `{"user_id":7}`)
	require.Equal(t, []string{"list:8", "list:9"}, w.present("list:6", "list:7", "list:8", "list:9"), "user_id is looked up")

	require.Equal(t, models.Receipt{Accepted: 1, Duplicates: []string{"a", "b"}}, w.signal(`[{"id":"a","table":"orders","row":{"id":3}},
		{"eventId":"b","table":"$DB.orders","op":"UPDATE","pk":2,"version":1}, {"id":"b","table":"orders","row":{"id":3}}]`))
	w.Sync()
	w.requireData("order:2", `{"user_id":8}`)
	w.requireData("order:3", absent)

	w.exec("DELETE FROM orders WHERE id = 1")
	require.Contains(t, w.signal(`{"table":"orders","row":{"ide":1}}`).Notes[0], `did you mean "id"?`)
	require.Contains(t, w.signal(`{"table":"orders","row":{"id":"x"}}`).Notes[0], "orders.id is not")
	w.Sync() // their sweeps could delete the next signal's tombstone
	w.plant("list:9")
	require.Equal(t, models.Receipt{Accepted: 1, Unkeyed: []string{"list"}}, w.signal(`{"table":"orders","op":"delete","pk":{"id":1}}`))
	w.Sync()
	w.requireData("order:1", tombstone)
	require.Empty(t, w.present("list:9"), "a model that cannot be keyed is swept")

	output, code := w.cli("signal", `{"table":"orders","row":{"id":4,"user_id":1}}`)
	require.Zero(t, code, output)
	require.Contains(t, output, "1 accepted")
	w.awaitData("order:4", tombstone)

	for body, cause := range map[string]string{
		`[{"table":"orders","row":{"id":5}},{"table":"order","row":{"id":1}}]`: `change 2: no model reads this table`,
		`{"table":"orders","rows":{"id":1}}`:                                   `did you mean \"row\"`,
		`{"table":"orders","pk":[1,2]}`:                                        "does not fit the primary key",
		`{"table":"orders"`:                                                    "not valid JSON",
	} {
		require.Contains(t, w.refused(http.StatusUnprocessableEntity, "POST /v1/changes", body), cause)
	}
	w.refused(http.StatusRequestEntityTooLarge, "POST /v1/changes", strings.Repeat(" ", 4<<20+1))
	w.refused(http.StatusUnauthorized, "POST /v1/changes?access_token=wrong", "null", "Authorization", "")
	w.refused(http.StatusUnauthorized, "GET /v1/status?access_token="+testenv.Token, "", "Authorization", "")
	require.NoError(t, w.Try("POST /v1/changes?access_token="+testenv.Token, "null", nil, "Authorization", ""))
	require.Contains(t, w.refused(http.StatusUnprocessableEntity, "POST /v1/replays", `{"from":"1h"}`), "sources.binlog is false")
	w.Sync()
	w.requireData("order:5", absent)
	require.Equal(t, [][]string{{"orders"}}, w.rows("SHOW TABLES"))
	w.eventually(func() error { return equal("freshness is known", true, !w.Status().FreshAt.IsZero()) })
}

func TestSignalsFromStreams(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, "CREATE TABLE p (id INT PRIMARY KEY, price DECIMAL(6,2), day DATE); INSERT INTO p VALUES (1, 2.50, '2027-01-02')",
		`{p: {table: p, key: "p:{price}:{day}", strategy: invalidate, second_delete: 0}}`, "")
	const source = `"source":{"connector":"mysql","db":"$DB","table":"p"}`
	const fields = `[{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]`
	for _, body := range []string{
		`{"schema":{"fields":[{"field":"before","fields":` + fields + `},{"field":"after","fields":` + fields + `}]},
			"payload":{"op":"u","before":{"id":1,"price":"ZA==","day":20819},"after":{"id":1,"price":"APo=","day":20820},` + source + `}}`,
		`{"op":"u","before":{"id":1,"price":"1.00","day":20819},"after":{"id":1,"price":"APo=","day":20820},` + source + `}`,
		`{"id":3,"database":"$DB","table":"p","isDdl":false,"type":"UPDATE","data":[{"id":"1","price":"2.5","day":"2027-01-02"}],"old":[{"price":"1.0","day":"2027-01-01"}]}`,
		`{"database":"$DB","table":"p","type":"update","data":{"id":1,"price":2.5,"day":"2027-01-02"},"old":{"price":1,"day":"2027-01-01"}}`,
	} {
		keys := []string{"p:1.00:2027-01-01", "p:2.50:2027-01-02", "p:9.00:2027-01-09"}
		w.plant(keys...)
		require.Equal(t, models.Receipt{Accepted: 1}, w.signal(body), body)
		w.Sync()
		require.Equal(t, keys[2:], w.present(keys...), body)
	}
	require.Equal(t, models.Receipt{Ignored: 4}, w.signal(`null {"schema":null,"payload":null} {"ts_ms":1}
		{"database":"$DB","table":"other","type":"insert","data":{"id":1}}`))
	require.Equal(t, []string{"p"}, w.signal(`{"op":"d","before":{"id":1,"price":"APo=","day":20820},`+source+`}`).Unkeyed, "bytes without a schema")
	require.Equal(t, []string{"p"}, w.signal(`{"database":"$DB","table":"p","isDdl":true,"type":"TRUNCATE","sql":"TRUNCATE p"}`).Unkeyed)
	w.Sync()
	require.Empty(t, w.present("p:9.00:2027-01-09"))
}

func TestASignalWaitsForItsVersionAcrossACrash(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, signalledTable, signalledModels, "version_wait: 1h")
	w.eventually(func() error { return equal("freshness is known", true, w.Status().LagSeconds != nil) })
	w.plant("list:7", "list:8")
	require.Equal(t, models.Receipt{Accepted: 1, Waiting: 1}, w.signal(`{"id":"x","table":"orders","row":{"id":1},"version":10}`))
	accepted := time.Now()
	w.exec("INSERT INTO orders VALUES (1, 7, 9)")
	w.awaitBlocked("versions")
	w.eventually(func() error { return equal("the lag is over 2s", true, *w.Status().LagSeconds > 2) })
	require.True(t, w.Status().FreshAt.Before(accepted), "freshness stops short of the signal")
	w.requireData("order:1", absent)
	w.Kill()
	w.Start()
	w.commit("UPDATE orders SET version = 10")
	require.Equal(t, "10", string(w.entry("order:1").Version))
	require.Equal(t, []string{"list:8"}, w.present("list:7", "list:8"))

	w.reconfigure("sources", "{binlog: false, version_wait: 200ms}")
	require.Equal(t, []string{"x"}, w.signal(`{"id":"x","table":"orders","row":{"id":1}}`).Duplicates)
	w.exec("UPDATE orders SET user_id = 8")
	require.Equal(t, 1, w.signal(`{"table":"orders","row":{"id":1},"version":99}`).Waiting)
	w.Sync()
	w.requireData("order:1", `{"user_id":8}`)
	require.InDelta(t, 1, w.Metric(`unstale_signals_total{result="expired"}`), 0)
}

func TestConcurrentSignalsOnSharedStateAreEachAcceptedOnce(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, plainTable+"; INSERT INTO t SELECT i, i FROM "+numbers(200), plainModel, "", sharedState)
	front := w.instance("--role", "api")
	front.Start()
	var callers errgroup.Group
	callers.SetLimit(32)
	for i := range 400 {
		callers.Go(func() error {
			return []*testenv.Unstale{w.Unstale, front}[i%2].Try("POST /v1/changes", fmt.Sprintf(`{"id":%d,"table":"t","pk":%[1]d}`, i/2+1), nil)
		})
	}
	require.NoError(t, callers.Wait())
	front.Sync()
	w.requireFresh()
	const accepted = `unstale_signals_total{result="accepted"}`
	require.InDelta(t, 200, w.MetricOrZero(accepted)+front.MetricOrZero(accepted), 0)
}

func TestInboxesLoseNoSignal(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, plainTable+"; INSERT INTO t SELECT i, i FROM "+numbers(130), plainModel, "")
	inboxes := w.Status().Inboxes
	require.Len(t, inboxes, 2)
	output, err := exec.Command(testenv.Program(t, "default", "temporal"), "workflow", "signal", "--address", w.temporal.Address(),
		"--workflow-id", inboxes[1], "--name", "change", "--input", `{"table":"t","row":{"id":1}}`).CombinedOutput()
	require.NoError(t, err, "%s", output)
	w.Sync()
	w.requireData("t:1", row(1, 1))

	type change struct {
		Table string `json:"table"`
		PK    int    `json:"pk"`
	}
	first, err := w.temporal.Client.DescribeWorkflow(ctx, inboxes[0], "")
	require.NoError(t, err)
	require.NoError(t, w.temporal.Client.SignalWorkflow(ctx, inboxes[0], "", "change", []byte("not JSON")))
	for id := 2; id <= 130; id++ {
		require.NoError(t, w.temporal.Client.SignalWorkflow(ctx, inboxes[0], "", "change", change{"t", id}))
		if id < 96 { // a round for each, until the next ones race with the run's end
			_, err := w.temporal.Client.QueryWorkflow(ctx, inboxes[0], "", models.BacklogQuery)
			require.NoError(t, err)
		}
	}
	w.Sync()
	w.requireFresh()
	w.eventually(func() error {
		run, err := w.temporal.Client.DescribeWorkflow(ctx, inboxes[0], first.WorkflowExecution.RunID)
		require.NoError(t, err)
		require.NoError(t, w.temporal.Client.SignalWorkflow(ctx, inboxes[0], "", "change", change{"t", 1}))
		return equal("the first run", enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, run.Status)
	})
	rejects := w.rejects()
	require.NotEmpty(t, rejects)
	require.Contains(t, rejects[0].Subject, "signal 1 to "+inboxes[0])
	require.Contains(t, rejects[0].Cause, "not valid JSON")
}

func TestAnInboxKeepsItsSignalsWhileTheStoreFails(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, plainTable+"; INSERT INTO t VALUES (1, 1)", plainModel, "", sharedState)
	state := w.mysql.Open(t, w.name+"_state")
	testenv.Exec(t, state, "RENAME TABLE unstale_signal_ids TO away")
	inbox := w.Status().Inboxes[0]
	require.NoError(t, w.temporal.Client.SignalWorkflow(ctx, inbox, "", "change", map[string]string{"id": "a", "table": "t", "pk": "1"}))
	w.refused(http.StatusServiceUnavailable, "POST /v1/changes", `{"id":"b","table":"t","pk":1}`)
	w.requireAlwaysNamed(inbox)
	testenv.Exec(t, state, "RENAME TABLE away TO unstale_signal_ids")
	w.Sync()
	w.requireData("t:1", row(1, 1))
}

func TestTheOutboxMissesNoRow(t *testing.T) {
	t.Parallel()
	w := withoutBinlog(t, plainTable, plainModel, "outbox: true")
	slow, err := w.db.Begin()
	require.NoError(t, err)
	t.Cleanup(func() { _ = slow.Rollback() })
	_, err = slow.Exec(`INSERT INTO t VALUES (5000, 1); INSERT INTO unstale_outbox (payload) VALUES ('{"table":"t","pk":5000}')`)
	require.NoError(t, err)
	w.commit(`BEGIN; INSERT INTO unstale_outbox (payload) VALUES ('{"table":"nope","pk":1}'); INSERT INTO t SELECT i, i FROM ` + numbers(1200) +
		`; INSERT INTO unstale_outbox (payload) SELECT JSON_OBJECT('table', 't', 'pk', i) FROM ` + numbers(1200) + "; COMMIT")
	w.requireFresh()
	w.requireData("t:5000", absent)
	require.NoError(t, slow.Commit())
	w.Sync()
	w.requireData("t:5000", row(5000, 1))

	left := w.rows("SELECT error FROM unstale_outbox")
	require.Len(t, left, 1)
	require.Contains(t, left[0][0], "no model reads this table")
	require.Equal(t, "outbox", w.rejects()[0].Kind)
	w.commit(`UPDATE t SET v = 0 WHERE id = 1; UPDATE unstale_outbox SET payload = '{"table":"t","pk":1}', error = NULL`)
	w.requireData("t:1", row(1, 0))
	require.Empty(t, w.rows("SELECT id FROM unstale_outbox"))
}
