package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/models"
)

// An answer is the API's to one call.
type answer struct {
	status int
	body   any
}

type outcome struct {
	code           int
	stdout, stderr string
	calls          []string
}

// runAgainst runs a command against an API that gives these answers in turn.
func runAgainst(t *testing.T, command string, answers ...answer) (o outcome) {
	t.Setenv("UNSTALE_TOKEN", "the-token")
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, "Bearer the-token", r.Header.Get("Authorization"))
		next := answer{status: http.StatusTeapot}
		if len(o.calls) < len(answers) {
			next = answers[len(o.calls)]
		}
		o.calls = append(o.calls, r.Method+" "+r.URL.Path)
		w.WriteHeader(next.status)
		assert.NoError(t, json.NewEncoder(w).Encode(next.body))
	}))
	defer server.Close()
	var stdout, stderr strings.Builder
	o.code = Run(t.Context(), append(strings.Fields(command), "--url", server.URL, "--config", filepath.Join(t.TempDir(), "none.yaml")), &stdout, &stderr)
	o.stdout = stdout.String()
	o.stderr = stderr.String()
	return o
}

func job(change func(*api.Job)) answer {
	var j api.Job
	j.ID = "job-1"
	j.Status = models.Running
	change(&j)
	return answer{http.StatusOK, j}
}

var running = job(func(*api.Job) {})

func TestBadUsageCallsNothing(t *testing.T) {
	for command, advice := range map[string]string{
		"pause orders --reason x": "write --model orders",
		"pause":                   `"reason" not set`,
		"backfill":                "the form is unstale backfill MODEL",
		"statsu":                  "status",
	} {
		o := runAgainst(t, command)
		require.Equal(t, exitUsage, o.code, command)
		require.Contains(t, o.stderr, advice)
		require.Empty(t, o.calls)
	}
}

func TestAWaitOutlastsARestartOfTheService(t *testing.T) {
	o := runAgainst(t, "purge orders --wait --json", running, answer{status: http.StatusBadGateway}, running, job(func(j *api.Job) { j.Status = models.Completed }))
	require.Zero(t, o.code, o.stderr)
	require.Equal(t, []string{"POST /v1/purges", "GET /v1/jobs/job-1", "GET /v1/jobs/job-1", "GET /v1/jobs/job-1"}, o.calls)
	var printed api.Job
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &printed))
	require.Equal(t, models.Completed, printed.Status)
}

func TestTheExitCodeTellsAFailureFromAFinding(t *testing.T) {
	for message, test := range map[string]struct {
		last answer
		code int
	}{
		"the job ended as": {job(func(j *api.Job) { j.Status = models.Failed }), exitFailed},
		"$UNSTALE_TOKEN":   {answer{status: http.StatusUnauthorized}, exitFailed},
		"no such job":      {answer{http.StatusNotFound, map[string]string{"detail": "no such job"}}, exitFailed},
		"2 keys could only be deleted": {job(func(j *api.Job) {
			j.Status = models.Completed
			j.Progress.DeadLetters = 2
		}), exitFound},
	} {
		o := runAgainst(t, "purge orders --wait", running, test.last)
		require.Equal(t, test.code, o.code, message)
		require.Contains(t, o.stderr, message)
	}
}

func TestResumeEndsOnlyThePauseWithTheSameSelector(t *testing.T) {
	var switches api.List[models.Switch]
	require.NoError(t, json.Unmarshal([]byte(`{"items": [
		{"id": 1, "paused": true}, {"id": 2, "model": "orders", "rate_limit": 5},
		{"id": 3, "model": "orders", "paused": true}, {"id": 4, "model": "orders", "tenant": "7", "paused": true}]}`), &switches))
	o := runAgainst(t, "resume --model Orders", answer{http.StatusOK, switches}, answer{http.StatusOK, switches.Items[2]})
	require.Zero(t, o.code, o.stderr)
	require.Equal(t, []string{"GET /v1/switches", "DELETE /v1/switches/3"}, o.calls)
}

func TestACellCannotDriveTheTerminal(t *testing.T) {
	require.Equal(t, `"key\x1b[2J"`, cell("key\x1b[2J"))
	require.Equal(t, "-", cell((*time.Time)(nil)))
	require.Equal(t, "2s", cell(models.Duration(1600*time.Millisecond)))
}
