package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// awaitBlocked waits until a sync names these causes. No sync may succeed meanwhile.
func (w *world) awaitBlocked(causes ...string) {
	w.t.Helper()
	w.eventually(func() error {
		answer := w.refused(http.StatusGatewayTimeout, "POST /v1/sync", `{"timeout":"500ms"}`)
		for _, cause := range causes {
			if !strings.Contains(answer, cause) {
				return fmt.Errorf("%s does not name %q", answer, cause)
			}
		}
		return nil
	})
}

// requireAlwaysNamed makes syncs run out of time in each of their steps. All must name the cause.
func (w *world) requireAlwaysNamed(cause string) {
	w.t.Helper()
	for timeout := time.Nanosecond; timeout < 300*time.Millisecond; timeout += timeout/4 + 50*time.Microsecond {
		require.Contains(w.t, w.refused(http.StatusGatewayTimeout, "POST /v1/sync", fmt.Sprintf(`{"timeout":%q}`, timeout)), cause, timeout)
	}
}

func TestASyncNamesWhatBlocksItWheneverItsTimeRunsOut(t *testing.T) {
	t.Parallel()
	for _, inboxes := range []string{"0", "2"} {
		t.Run("inboxes="+inboxes, func(t *testing.T) {
			t.Parallel()
			w := start(t, plainTable, plainModel, sharedState, section("sources", "{inboxes: "+inboxes+"}"))
			front := *w
			front.Unstale = w.instance("--role", "api")
			front.Start()
			resume := w.addSwitch(`"model":"t","paused":true`)
			w.exec("INSERT INTO t VALUES (1, 1)")
			const cause = "changes to t that switch 1 has paused"
			for _, asked := range []*world{w, &front} {
				w.eventually(func() error { return equal("what t waits for", cause, asked.Status().Models[0].WaitingFor) })
				asked.requireAlwaysNamed(cause)
			}
			resume()
			front.Sync()
			w.requireFresh()
		})
	}
}
