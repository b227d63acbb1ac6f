package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/internal/metrics"
	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

func scrape(t *testing.T, m *metrics.Metrics) string {
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, recorder.Code, recorder.Body)
	return recorder.Body.String()
}

func TestEachModelStartsAtZero(t *testing.T) {
	m := metrics.New(catalog.Catalog{{Spec: catalog.Spec{Name: "a"}}, {Spec: catalog.Spec{Name: "b"}}})
	m.Outcome("a", models.Outcome{Published: 3})
	text := scrape(t, m)
	require.Contains(t, text, `unstale_keys_total{model="a",outcome="published"} 3`)
	require.Contains(t, text, `unstale_keys_total{model="b",outcome="published"} 0`)
	require.Contains(t, text, `unstale_proof_wrong_total{model="b"} 0`)
}

func TestCountsAreSavedOnceEvenAfterAFailure(t *testing.T) {
	m := metrics.New(nil)
	flush := func(failure error) (saved map[string]models.Counts) {
		require.Equal(t, failure, m.Flush(t.Context(), func(_ context.Context, counts map[string]models.Counts) error {
			saved = counts
			return failure
		}))
		return saved
	}
	m.Count("a", models.Counts{Checked: 5, Wrong: 1})
	flush(errors.New("the store is away"))
	m.Count("a", models.Counts{Checked: 2, Deletes: 4, Hits: 3})
	require.Equal(t, map[string]models.Counts{"a": {Checked: 7, Wrong: 1, Deletes: 4, Hits: 3}}, flush(nil))
	require.Empty(t, flush(nil))
	require.Contains(t, scrape(t, m), `unstale_proof_checked_total{model="a"} 7`)
}

func TestTemporalMetricsTakeAnyTags(t *testing.T) {
	m := metrics.New(nil)
	plain := m.Temporal()
	tagged := plain.WithTags(map[string]string{"operation": "Poll", "task_queue": "left out"})
	plain.Counter("temporal_request").Inc(1)
	tagged.Counter("temporal_request").Inc(2)
	tagged.Timer("temporal_latency").Record(time.Second / 2)
	text := scrape(t, m)
	require.Regexp(t, `temporal_request_total\{.*operation="".*\} 1\n`, text)
	require.Regexp(t, `temporal_request_total\{.*operation="Poll".*\} 2\n`, text)
	require.Regexp(t, `temporal_latency_seconds_sum\{.*\} 0.5\n`, text)
	require.NotContains(t, text, "left out")
}
