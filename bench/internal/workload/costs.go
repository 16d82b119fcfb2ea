package workload

import (
	"fmt"
	"net/url"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/bench/internal/usage"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	oldKeys   = 20_000_000
	roundTrip = 2 * time.Millisecond
	// jitteredStep is long enough for jitter to spread a cohort over several passes.
	jitteredStep = 10 * time.Second
)

// healthyWhenAged is healthy traffic on a dedupe table whose four partitions are full, and whose oldest is due to expire.
func healthyWhenAged(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, succeeds)
	s := t.install(httpRoute(t.name, f, everySecond, t.consume(t.topic(t.corpus(kib), messages))))
	perPartition := t.scaled(oldKeys / 4)
	for period, days := range []int{1, 8, 5, 3} {
		// Evenly spread like hashes, but in order, which takes a fraction of the time to insert.
		t.exec(fmt.Sprintf(`insert into reprise.dedupe_%[1]d (period, key, content, done_at)
			select %[1]d, key, key, now() - interval '%[2]d days' from generate_series(0, %[3]d - 1) i,
				lateral (select (lpad(to_hex(i * ((1::bigint << 60) / %[3]d)), 15, '0') || '%[1]d0000000000000000')::uuid) k (key)`,
			period, days, perPartition))
	}
	t.exec(`update reprise.installation set period_began = now() - interval '3 days'`)
	t.exec("vacuum analyze")
	took := t.clock(func() {
		s.start("serve")
		s.drain(t.name, f)
	})
	t.verify(f)
	t.until(func() bool { return ask[int](t, `select period::int from reprise.installation`) == 1 })
	t.recordRate(report.Rate, took.from(f.FirstCall()))
}

// distantStorm puts a round trip before Postgres, and the same time into each call of the handler.
func distantStorm(t *trial) {
	address, err := url.Parse(t.env.DatabaseURL)
	t.check(err)
	address.Host = t.delayed(address.Host, roundTrip/2)
	t.env.DatabaseURL = address.String()
	messages := t.corpus(kib).Messages()
	f := t.function(messages, handler.Behaviour{Failures: stormFailures, Step: peer.Step, Delay: roundTrip})
	t.recordRate(report.Rate, t.serve(httpRoute(t.name, f, everySecond)).storm(t.name, messages, f))
}

// redriveFew redrives dead letters that were parked with the given burst, and so have a workflow each if that covers them.
func redriveFew(burst int) func(*trial) {
	return func(t *trial) {
		messages := t.corpus(kib).Messages()
		f := t.function(messages, succeeds)
		s := t.install(httpRoute(t.name, f, parkAtOnce, fmt.Sprintf("cohort: {burst: %d}", burst)))
		stop := s.start("serve")
		s.submit(t.name, messages)
		s.awaitWorkflows()
		workflows := ask[float64](t, `select count(*)::float8 from reprise.cohorts`)
		t.until(t.temporalIsCalm)
		stop()
		// The redrive itself has the default settings.
		s = t.serve(httpRoute(t.name, f, parkAtOnce))
		t.recordRate(report.Rate, s.redrive(t.name, f, view.JobOptions{}))
		t.record("workflows before it", workflows, "")
	}
}

func (t *trial) temporalIsCalm() bool {
	before := t.read()
	t.sleep(time.Second)
	return t.read().Since(before)[usage.Temporal].CPUSeconds < 0.1
}

func jitteredStorm(jitter float64) func(*trial) {
	return func(t *trial) {
		messages := t.corpus(kib).Messages()
		f := t.function(messages, handler.Behaviour{Failures: 1, Step: jitteredStep})
		s := t.serve(httpRoute(t.name, f, fmt.Sprintf("retry: {schedule: %s, max_retries: 2, jitter: %g}", jitteredStep, jitter)))
		t.record("Temporal's CPU time", s.storm(t.name, messages, f).usage[usage.Temporal].CPUSeconds, "s")
	}
}
