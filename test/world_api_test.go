package test

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/api"
	"github.com/unstale/unstale/internal/testenv"
)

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

// awaitProblem waits until one of the status's problems has this text.
func (w *world) awaitProblem(text string) {
	w.t.Helper()
	w.eventually(func() error {
		problems := strings.Join(w.Status().Problems, "\n")
		return equal(fmt.Sprintf("%q among %q", text, problems), true, strings.Contains(problems, text))
	})
}

func (w *world) explain(key string) api.Explanation {
	w.t.Helper()
	return testenv.Call[api.Explanation](w.Unstale, "GET /v1/explain?key="+url.QueryEscape(key), "")
}

func (w *world) requireHealthy() {
	w.t.Helper()
	w.eventually(func() error { return equal("the problems", "", strings.Join(w.Status().Problems, "\n")) })
}
