package test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/testenv"
)

// matches returns the first group of each match in one of the repository's files. There must be some.
func matches(t *testing.T, file, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile("../" + file)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, "%s in %s", pattern, file)
	return found
}

func TestEachAlertHasAUnitTestAndASectionOfTheRunbook(t *testing.T) {
	t.Parallel()
	alerts := matches(t, "deploy/alerts.yaml", `- alert: (\w+)`)
	require.Equal(t, alerts, matches(t, "deploy/alerts_test.yaml", `- alertname: (\w+)`))
	require.Equal(t, alerts, matches(t, "docs/runbook.md", `(?m)^## (Unstale\w+)$`))
	anchors := matches(t, "deploy/alerts.yaml", `runbook: docs/runbook.md#(\w+)`)
	require.Equal(t, strings.ToLower(strings.Join(alerts, " ")), strings.Join(anchors, " "))
	require.Subset(t, anchors, matches(t, "docs/runbook.md", `\]\(#(\w+)\)`))
}

func TestTheMetricsThatAreNamedExistAndHealthyTrafficLogsNothing(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, bothModels)
	w.Sync()
	before, err := os.ReadFile(w.Log)
	require.NoError(t, err)
	w.commit("INSERT INTO t VALUES (1, 1); UPDATE t SET v = 2")
	require.EqualValues(t, 2, w.Status().Transactions)
	after, err := os.ReadFile(w.Log)
	require.NoError(t, err)
	require.Empty(t, string(after[len(before):]))

	scraped := testenv.Call[string](w.Unstale, "GET /metrics", "")
	for _, file := range []string{"deploy/alerts.yaml", "deploy/dashboard.json"} {
		for _, name := range matches(t, file, `\b((?:unstale|temporal)_\w+)`) {
			require.True(t, regexp.MustCompile(`(?m)^`+name+`[ {]`).MatchString(scraped), "%s names %s", file, name)
		}
	}
	documented := matches(t, "docs/metrics.md", "`(unstale_\\w+)`")
	for _, exported := range regexp.MustCompile(`# TYPE (unstale_\w+)`).FindAllStringSubmatch(scraped, -1) {
		require.Contains(t, documented, exported[1])
	}
}

func TestTheRunbooksCommandsAreUnderstood(t *testing.T) {
	t.Parallel()
	w := start(t, plainTable, `{order-detail: {table: t, key: "order:detail:{id}", strategy: upsert}}`)
	for _, line := range matches(t, "docs/runbook.md", `(?m)^unstale ([^#\n]+)`) {
		args := regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(line, -1)
		if args[0] == "sync" { // an earlier section's pause must not block it
			w.cli("resume", "--model", "order-detail")
			args = append(args, "--timeout=1m")
		}
		output, code := w.cli(args...)
		if regexp.MustCompile(`\bID\b|merchant-totals|product:`).MatchString(line) { // which are not in this world
			require.Equal(t, 1, code, "%s: %s", line, output)
		} else {
			require.Zero(t, code, "%s: %s", line, output)
		}
	}
}
