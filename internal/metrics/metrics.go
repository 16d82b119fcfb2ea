// Package metrics holds the Prometheus series that are counted as messages pass.
// Labels are route names and fixed words only, so the number of series is bounded.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/reprise-mq/reprise/internal/route"
)

// Metrics belongs to one process.
type Metrics struct {
	// Registry is what /metrics serves.
	Registry *prometheus.Registry

	Attempts       *prometheus.CounterVec
	AttemptSeconds *prometheus.HistogramVec
	Lateness       *prometheus.HistogramVec
	Duplicates     *prometheus.CounterVec
	Unordered      *prometheus.CounterVec
	Accepted       *prometheus.CounterVec
	WorkflowStarts *prometheus.CounterVec

	ConcurrencyLimit *prometheus.GaugeVec
}

// New registers every series on a registry of its own.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"route"}, labels...))
	}
	seconds := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"route"})
	}
	return &Metrics{
		Registry:       registry,
		Attempts:       counter("reprise_attempts_total", "Deliveries to a target, by outcome.", "outcome"),
		AttemptSeconds: seconds("reprise_attempt_duration_seconds", "How long the target took.", .005, .025, .1, .25, 1, 2.5, 10, 60),
		Lateness:       seconds("reprise_retry_lateness_seconds", "How long after it was due a retry began.", .1, .25, .5, 1, 2, 5, 15, 60, 300),
		Duplicates:     counter("reprise_duplicates_total", "Messages that the dedupe guard suppressed."),
		Unordered:      counter("reprise_unordered_total", "Messages that lacked their route's order key."),
		Accepted:       counter("reprise_accepted_total", "Failed messages committed to Postgres."),
		WorkflowStarts: counter("reprise_workflow_starts_total", "Retry workflows started."),
		ConcurrencyLimit: with.NewGaugeVec(prometheus.GaugeOpts{Name: "reprise_concurrency_limit",
			Help: "How many calls this process now makes to the target at once, at most."}, []string{"route"}),
	}
}

// AddRoute starts a route's counters at zero. A series that first appears at 1 hides that event from rate().
func (m *Metrics) AddRoute(name string) {
	for _, outcome := range []route.Outcome{route.Succeeded, route.Failed, route.Held, route.Unknown, route.HandedBack} {
		m.Attempts.WithLabelValues(name, string(outcome))
	}
	for _, counter := range []*prometheus.CounterVec{m.Duplicates, m.Unordered, m.Accepted, m.WorkflowStarts} {
		counter.WithLabelValues(name)
	}
}
