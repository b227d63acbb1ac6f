//go:build extras

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	output, err := exec.Command("promtool", args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestExtraTheAlertsPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	promtool(t, "test", "rules", "../deploy/alerts_test.yaml")
}

func TestExtraTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	file := filepath.Join(t.TempDir(), "rules.yaml")
	for i, query := range matches(t, "deploy/dashboard.json", `"expr": ("(?:[^"\\]|\\.)*")`) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %s}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "check", "rules", file)
}
