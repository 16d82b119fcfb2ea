package metrics

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// scrapeTimeout is below Prometheus's default of 10s, so that a stuck Postgres shows as that.
	scrapeTimeout = 8 * time.Second
	// overdueRest is how many times as long as the ledger took to read it is then left alone.
	overdueRest = 100
	maxRest     = 5 * time.Minute
)

func routeGauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"route"}, labels...), nil)
}

var (
	databaseUp    = prometheus.NewDesc("reprise_database_up", "Whether Postgres answered this scrape.", nil, nil)
	backlog       = routeGauge("reprise_backlog_messages", "Messages waiting for an attempt, redrives included.")
	overdue       = routeGauge("reprise_overdue_seconds", "How long ago the most overdue message should have been attempted.")
	parked        = routeGauge("reprise_parked_messages", "Dead letters that are parked.")
	oldestParked  = routeGauge("reprise_oldest_parked_seconds", "How long the oldest dead letter has been parked.")
	breaker       = routeGauge("reprise_breaker_state", "1 for the state that the route's breaker is in.", "state")
	paused        = routeGauge("reprise_route_paused", "Whether someone has paused the route.")
	blocked       = routeGauge("reprise_blocked_messages", "Messages waiting for an earlier one with their order key.")
	oldestBlocked = routeGauge("reprise_oldest_blocked_seconds", "How long the order key that has been blocked longest has been.")
	troubles      = routeGauge("reprise_troubles", "How many things of this kind keep the route from moving.", "kind")
	sourceLag     = routeGauge("reprise_source_lag_messages", "Messages that the route has yet to read from RocketMQ.")
	oldestUnread  = routeGauge("reprise_source_oldest_unread_seconds", "How long the oldest of them has been on its broker.")
	silent        = routeGauge("reprise_source_silent_brokers", "Brokers of the route's source that do not answer.")
)

// Gauges reads the state of every route from Postgres at each scrape. All processes would report the same.
type Gauges struct {
	store *store.Store
	queue TaskQueue

	// mu also keeps scrapes to one connection.
	mu          sync.Mutex
	overdue     map[string]store.Overdue
	overdueNext time.Time
}

// NewGauges returns a collector to register.
func NewGauges(s *store.Store, queue TaskQueue) *Gauges { return &Gauges{store: s, queue: queue} }

// Describe implements prometheus.Collector.
func (g *Gauges) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{databaseUp, backlog, overdue, parked, oldestParked, breaker, paused,
		blocked, oldestBlocked, troubles, sourceLag, oldestUnread, silent, workersWanted} {
		descriptions <- d
	}
}

// Collect leaves out what it cannot read, since a zero would pass for good news.
func (g *Gauges) Collect(series chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	g.mu.Lock()
	defer g.mu.Unlock()
	set := func(d *prometheus.Desc, value float64, labels ...string) {
		series <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	routes, err := g.store.RouteStatuses(ctx, "")
	if set(databaseUp, oneIf(err == nil)); err != nil {
		slog.Warn("cannot read the gauges", "error", err)
		return
	}
	g.refreshOverdue(ctx)
	if wanted, known := g.workersWanted(ctx); known {
		set(workersWanted, float64(wanted))
	}
	for _, r := range routes {
		set(backlog, float64(r.Backlog), r.Name)
		set(parked, float64(r.Parked), r.Name)
		set(blocked, float64(r.Blocked), r.Name)
		set(oldestBlocked, secondsSince(r.BlockedSince), r.Name)
		set(paused, oneIf(r.Paused), r.Name)
		set(oldestParked, secondsSince(r.OldestParked), r.Name)
		counts := map[string]float64{view.TroubleStalled: 0, view.TroubleSource: 0, view.TroubleExpiring: 0}
		for _, trouble := range r.Troubles {
			counts[trouble.Kind]++
		}
		for kind, count := range counts {
			set(troubles, count, r.Name, kind)
		}
		if source := r.SourceHealth; source != nil {
			set(sourceLag, float64(source.Lag), r.Name)
			set(oldestUnread, secondsSince(source.OldestUnread), r.Name)
			set(silent, float64(len(source.SilentBrokers)), r.Name)
		}
		for _, state := range []store.BreakerState{store.BreakerClosed, store.BreakerOpen, store.BreakerExpired} {
			set(breaker, oneIf(r.Breaker == string(state)), r.Name, string(state))
		}
		if g.overdue != nil {
			set(overdue, oneIf(r.Backlog > 0)*g.overdue[r.Name].Longest.Seconds(), r.Name)
		}
	}
}

// refreshOverdue paces the one reading whose cost grows with the backlog.
func (g *Gauges) refreshOverdue(ctx context.Context) {
	start := time.Now()
	if start.Before(g.overdueNext) {
		return
	}
	var err error
	if g.overdue, err = g.store.Overdue(ctx); err != nil {
		g.overdue = nil
		slog.Warn("cannot read how overdue retries are", "error", err)
	}
	g.overdueNext = time.Now().Add(min(overdueRest*time.Since(start), maxRest))
}

// secondsSince is 0 for the zero time.
func secondsSince(t time.Time) float64 { return oneIf(!t.IsZero()) * max(time.Since(t), 0).Seconds() }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
