//go:build extras

package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// render returns a page's DOM once its scripts have run. With UNSTALE_SCREENSHOT set, it saves a
// picture there too.
func render(t *testing.T, url string) string {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + t.TempDir(),
		"--window-size=1400,1100", "--virtual-time-budget=5000", "--timeout=8000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	if file := os.Getenv("UNSTALE_SCREENSHOT"); file != "" {
		args = append(args, "--screenshot="+file)
	}
	page, err := exec.Command("chromium", append(args, url)...).Output()
	require.NoError(t, err)
	return string(page)
}

func TestExtraARedisFailureIsReadableInTheTemporalUI(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, plainModel)
	w.server.Kill()
	w.exec("INSERT INTO t VALUES (1024, 1)")
	link := w.Status().Temporal.Link(w.awaitWorkflows(applies, 1)[0].GetExecution().GetWorkflowId())
	for page, texts := range map[string][]string{"": {"t:1024", w.name + ".t"}, "/pending-activities": {"claim keys in Redis", "connection refused"}} {
		run := w.workflows(applies)[0].GetExecution().GetRunId()
		if page != "" {
			page = "/" + run + page
		}
		w.eventually(func() error {
			shown := render(t, link+page)
			return equal("shown at "+link+page, true, strings.Contains(shown, texts[0]) && strings.Contains(shown, texts[1]))
		})
	}
}
