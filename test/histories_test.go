package test

import (
	"flag"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/unstale/unstale/internal/testenv"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/workflows"
)

var record = flag.String("record", "", "save the histories of TestEveryWorkflowReplaysItsOwnHistory under this name, beside those of earlier versions")

func replayer() worker.WorkflowReplayer {
	r := worker.NewWorkflowReplayer()
	workflows.Register(r)
	return r
}

var silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// A worker that is upgraded takes over running workflows by replaying their histories.
func TestRecordedHistoriesStillReplay(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/histories/*.json")
	require.NotEmpty(t, files)
	for _, file := range files {
		require.NoError(t, replayer().ReplayWorkflowHistoryFromJSONFile(silent, file), file)
	}
}

func TestEveryWorkflowReplaysItsOwnHistory(t *testing.T) {
	t.Parallel()
	gateway := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer gateway.Close()
	w := start(t, plainTable, `
  t: {table: t, key: "t:{id}", strategy: upsert}
  app: {table: t, key: "app:{id}", strategy: invalidate, purge: "`+gateway.URL+`/{id}"}
  sum: {table: t, key: sum, strategy: rebuild, min_interval: 500ms, query: SELECT SUM(v) AS v FROM t}`)
	w.commit("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
	w.plant("t:1")
	require.NoError(t, w.redis.ConfigSet(ctx, "maxmemory", "1").Err())
	w.exec("UPDATE t SET v = 4")
	w.awaitData("t:2", absent)
	require.NoError(t, w.redis.ConfigSet(ctx, "maxmemory", "0").Err())
	w.Sync()
	w.plant("t:1")
	w.commit("UPDATE t SET v = 5")
	locker := w.mysql.Open(t, w.name)
	testenv.Exec(t, locker, "LOCK TABLES t WRITE") // so that the job cannot end before it is paused
	job := w.job("POST /v1/reconciliations", `{"model":"t"}`)
	w.job("POST /v1/jobs/"+job.ID+"/pause", "")
	require.NoError(t, locker.Close())
	w.job("POST /v1/jobs/"+job.ID+"/resume", "")
	w.AwaitJob(job.ID, models.Completed)

	seen := map[string]bool{}
	for _, info := range w.awaitWorkflows("WorkflowType != ''", 7) {
		var h history.History
		for events := w.temporal.Client.GetWorkflowHistory(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			h.Events = append(h.Events, event)
		}
		name := info.GetType().GetName() + "-" + info.GetStatus().String()
		if len(h.Events) < 4 { // it has not run yet
			continue
		}
		require.NoError(t, replayer().ReplayWorkflowHistory(silent, &h), name)
		text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&h)
		require.NoError(t, err)
		if *record != "" && !seen[name] {
			text = regexp.MustCompile(`"(identity|name|stackTrace)": ?"[^"]*[@:][^"]*"`).ReplaceAll(text, []byte(`"$1":"worker"`)) // these name the machine
			require.NoError(t, os.WriteFile(filepath.Join("testdata", "histories", *record+"-"+name+".json"), text, 0o644))
		}
		seen[name] = true
	}
	require.True(t, seen["ApplyChanges-Completed"] && seen["Aggregate-Running"], seen)
}
