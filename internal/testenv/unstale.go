package testenv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/process"
	"github.com/unstale/unstale/models"
)

// Token is the API token of every Unstale.
const Token = "token-for-tests"

// Unstale is unstale serve, as a user runs it.
type Unstale struct {
	server
	Binary string
	// Args are added to those of serve, and Env to the environment.
	Args, Env []string
}

// NewUnstale writes a config, without starting anything. An api section is added to it.
func NewUnstale(t T, binary, config string) *Unstale {
	t.Helper()
	u := &Unstale{Binary: binary}
	u.init(t)
	u.Configure(config)
	u.start = func() (*process.Child, error) {
		return process.StartCommand(filepath.Join(u.Dir, "log"), u.Command(append([]string{"serve"}, u.Args...)...))
	}
	u.ready = func(context.Context) error { return u.Try("GET /readyz", "", nil) }
	return u
}

// Configure replaces the config, for the next Start.
func (u *Unstale) Configure(config string) {
	u.t.Helper()
	config += fmt.Sprintf("\napi: {listen: %q, token: %s, read_token: read-%[2]s}\n", u.Address(), Token)
	Check(u.t, os.WriteFile(u.ConfigFile(), []byte(config), 0o600))
}

// ConfigFile is the config's path.
func (u *Unstale) ConfigFile() string { return filepath.Join(u.Dir, "unstale.yaml") }

// Command prepares a run of the CLI, in the config's folder.
func (u *Unstale) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.Binary, args...)
	cmd.Dir = u.Dir
	for _, variable := range os.Environ() { // the user's own servers must not be reached
		if !strings.HasPrefix(variable, "TEMPORAL_") && !strings.HasPrefix(variable, "UNSTALE_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(append(cmd.Env, "PATH="+filepath.Join(Root(), ".servers", "default", "bin")+":"+os.Getenv("PATH")), u.Env...)
	return cmd
}

// Launch starts serve, and returns once it is alive, ready or not.
func (u *Unstale) Launch() {
	u.t.Helper()
	ready := u.ready
	u.ready = func(context.Context) error { return u.Try("GET /healthz", "", nil) }
	u.Start()
	u.ready = ready
}

// URL is the API's.
func (u *Unstale) URL() string { return "http://" + u.Address() }

// Refusal is an answer with an error's status.
type Refusal struct {
	Status int
	Body   string
}

func (r Refusal) Error() string { return fmt.Sprintf("%d %s", r.Status, r.Body) }

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}

// Try makes a call such as "POST /v1/sync", and decodes its answer into a pointer, unless that is
// nil. Headers come in pairs.
func (u *Unstale) Try(call, body string, into any, headers ...string) error {
	method, path, _ := strings.Cut(call, " ")
	req, err := http.NewRequestWithContext(context.Background(), method, u.URL()+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+Token)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := httpClient.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = res.Body.Close() }()
	answer, err := io.ReadAll(res.Body)
	if err != nil {
		return err
	}
	if res.StatusCode >= http.StatusMultipleChoices {
		return Refusal{res.StatusCode, string(bytes.TrimSpace(answer))}
	}
	switch into := into.(type) {
	case nil:
		return nil
	case *string:
		*into = string(answer)
		return nil
	default:
		return json.Unmarshal(answer, into)
	}
}

// Call makes a call that must succeed.
func Call[Out any](u *Unstale, call, body string) (out Out) {
	u.t.Helper()
	if err := u.Try(call, body, &out); err != nil {
		u.t.Fatalf("%s %s: %v", call, body, err)
	}
	return out
}

// Sync waits until the cache reflects all that is committed.
func (u *Unstale) Sync() {
	u.t.Helper()
	u.SyncModel("")
}

// SyncModel is Sync for one model.
func (u *Unstale) SyncModel(name string) {
	u.t.Helper()
	Call[api.Synced](u, "POST /v1/sync?timeout=3m&model="+name, "")
}

// Status returns the status.
func (u *Unstale) Status() api.Status {
	u.t.Helper()
	return Call[api.Status](u, "GET /v1/status", "")
}

// Job starts a job, and waits until it has completed.
func (u *Unstale) Job(path, body string) api.Job {
	u.t.Helper()
	return u.AwaitJob(Call[api.Job](u, "POST "+path, body).ID, models.Completed)
}

// AwaitJob waits until a job has ended, which must be with that status.
func (u *Unstale) AwaitJob(id string, status models.JobStatus) (job api.Job) {
	u.t.Helper()
	Within(u.t, jobLimit, func() error {
		job = Call[api.Job](u, "GET /v1/jobs/"+id, "")
		if job.Status == models.Running {
			return errors.New("the job is still running: " + job.Error)
		}
		return nil
	})
	if job.Status != status {
		u.t.Fatalf("job %s ended as %s, not %s: %s", id, job.Status, status, job.Error)
	}
	return job
}

const jobLimit = 10 * time.Minute

// Metric sums the series of /metrics that fit a selector: a name, or a name and the start of its
// labels. There must be one, so that a misspelled or renamed metric cannot pass for zero.
func (u *Unstale) Metric(selector string) float64 {
	u.t.Helper()
	sum, found := sumSeries(u.t, Call[string](u, "GET /metrics", ""), selector)
	if !found {
		u.t.Fatalf("/metrics has no series %s", selector)
	}
	return sum
}

// MetricOrZero is Metric for a series that appears only once it has been counted.
func (u *Unstale) MetricOrZero(selector string) float64 {
	u.t.Helper()
	sum, _ := sumSeries(u.t, Call[string](u, "GET /metrics", ""), selector)
	return sum
}

func sumSeries(t T, scraped, selector string) (sum float64, found bool) {
	t.Helper()
	name, labels, _ := strings.Cut(selector, "{")
	for line := range strings.Lines(scraped) {
		hasNoLabels := labels == "" && strings.HasPrefix(line, name+" ")
		if hasNoLabels || strings.HasPrefix(line, name+"{"+labels) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			Check(t, err)
			sum += value
			found = true
		}
	}
	return sum, found
}
