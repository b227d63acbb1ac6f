package metrics

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// sdkLabels are the SDK's tags that are kept. Prometheus wants the same labels on every series of
// a metric, and the SDK adds tags as it goes.
var sdkLabels = []string{"operation", "workflow_type", "activity_type", "worker_type", "poller_type"}

// Temporal returns the handler that exports the Temporal SDK's own metrics.
func (m *Metrics) Temporal() client.MetricsHandler {
	return sdkHandler{&sdkVectors{registry: m.Registry}, map[string]string{}}
}

type sdkVectors struct {
	registry *prometheus.Registry
	byName   sync.Map
}

type sdkHandler struct {
	vectors *sdkVectors
	tags    map[string]string
}

func vector[V prometheus.Collector](h sdkHandler, name string, create func() V) (V, []string) {
	found, known := h.vectors.byName.Load(name)
	if !known {
		found, known = h.vectors.byName.LoadOrStore(name, create())
		if !known {
			_ = h.vectors.registry.Register(found.(V)) // a name that Prometheus refuses is left out
		}
	}
	values := make([]string, len(sdkLabels))
	for i, label := range sdkLabels {
		values[i] = h.tags[label]
	}
	return found.(V), values
}

const sdkHelp = "See the Temporal SDK's reference of metrics."

func (h sdkHandler) WithTags(tags map[string]string) client.MetricsHandler {
	h.tags = maps.Clone(h.tags)
	maps.Copy(h.tags, tags)
	return h
}

func (h sdkHandler) Counter(name string) client.MetricsCounter {
	v, labels := vector(h, name+"_total", func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: sdkHelp}, sdkLabels)
	})
	return sdkCounter{v.WithLabelValues(labels...)}
}

func (h sdkHandler) Gauge(name string) client.MetricsGauge {
	v, labels := vector(h, name, func() *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: sdkHelp}, sdkLabels)
	})
	return sdkGauge{v.WithLabelValues(labels...)}
}

func (h sdkHandler) Timer(name string) client.MetricsTimer {
	v, labels := vector(h, name+"_seconds", func() *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name + "_seconds", Help: sdkHelp, Buckets: prometheus.ExponentialBuckets(0.004, 4, 8)}, sdkLabels)
	})
	return sdkTimer{v.WithLabelValues(labels...)}
}

type (
	sdkCounter struct{ counter prometheus.Counter }
	sdkGauge   struct{ gauge prometheus.Gauge }
	sdkTimer   struct{ observer prometheus.Observer }
)

func (c sdkCounter) Inc(n int64)          { c.counter.Add(float64(max(n, 0))) }
func (g sdkGauge) Update(value float64)   { g.gauge.Set(value) }
func (t sdkTimer) Record(d time.Duration) { t.observer.Observe(d.Seconds()) }
