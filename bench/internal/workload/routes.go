package workload

import (
	"fmt"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
)

const (
	stormRoutes  = 200
	steadyRoutes = 20
	// steadyGap gives each of those 50 failures a second.
	steadyGap = time.Millisecond
)

// serveMany runs count routes that deliver to f.
func (t *trial) serveMany(count int, f function) (s *service, names []string) {
	var routes []string
	for i := range count {
		names = append(names, fmt.Sprint(t.name, "-", i))
		routes = append(routes, httpRoute(names[i], f, everySecond))
	}
	return t.serve(routes...), names
}

func manyRoutes(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, failsTwice)
	s, routes := t.serveMany(stormRoutes, f)
	t.recordRate(report.Rate, t.clock(func() {
		t.concurrently(intakeSenders, stormRoutes, func(i int) error {
			if share := messages[i*len(messages)/stormRoutes : (i+1)*len(messages)/stormRoutes]; len(share) > 0 {
				return s.accept(routes[i], share...)
			}
			return nil
		})
		s.drain(t.name, f)
	}))
	t.verify(f)
	idle := t.clock(func() { t.sleep(3 * time.Second) })
	t.record("CPU when idle, with the servers", 100*idle.usage.Serving()/idle.seconds(), "% of a core")
}

// recordThrift is for a case whose pace is given, and whose contenders differ in what it costs them.
func (t *trial) recordThrift(s stretch) {
	t.record(report.Rate, float64(t.messages)/s.usage.Serving(), "messages per CPU second")
	t.record("time taken", s.seconds(), "s")
}

func repriseSteady(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, failsTwice)
	s, routes := t.serveMany(steadyRoutes, f)
	t.recordThrift(t.clock(func() {
		t.check(peer.Steadily(t.ctx, len(messages), steadyGap, func(i int) error {
			return s.accept(routes[i%steadyRoutes], messages[i])
		}))
		s.drain(t.name, f)
	}))
	t.verify(f)
	t.record("workflows", ask[float64](t, `select count(distinct workflow_id)::float8 from reprise.ledger`), "")
	t.record("lateness, p99", report.Percentile(f.Lateness(), 0.99).Seconds(), "s")
}

func peerSteady(kind peer.Kind) func(*trial) {
	return func(t *trial) { t.recordThrift(t.queueing(peer.Job{Kind: kind, Queues: steadyRoutes, Gap: steadyGap})) }
}
