package workload

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
)

const (
	// quietGap is the steady pace at which every message still gets its own workflow.
	quietGap = 500 * time.Millisecond
	// hangTime spans two of the default timeouts, and the breaker's opening.
	hangTime = 25 * time.Second
)

func latenessInStorm(t *trial) {
	lateness(t, failsTwice, func(s *service, route string, f function) {
		s.drain(route, f)
		t.check(f.Check(t.messages))
	})
}

func latenessInHang(t *trial) {
	lateness(t, handler.Behaviour{Delay: time.Hour}, func(s *service, route string, _ function) {
		t.sleep(hangTime)
		waiting, parked := s.holdings(route)
		t.expect("messages of the storm that are still held", waiting+parked, t.messages)
	})
}

// lateness feeds a quiet route from the start of a storm on another until rage returns.
func lateness(t *trial, behaviour handler.Behaviour, rage func(s *service, route string, f function)) {
	stormRoute, quietRoute := t.name+"-storm", t.name+"-quiet"
	many := t.corpus(kib).Messages()
	few := corpus.Corpus{Seed: t.lab.Seed, First: t.messages, Count: int(t.lab.Timeout/quietGap) + 1, Size: kib}.Messages()
	storm, quiet := t.function(many, behaviour), t.function(few, failsTwice)
	s := t.serve(httpRoute(stormRoute, storm, everySecond), httpRoute(quietRoute, quiet, everySecond))

	raging, calm := context.WithCancel(t.ctx)
	defer calm()
	sent := make(chan int, 1)
	t.clock(func() {
		go func() { sent <- s.trickle(raging, quietRoute, few, quiet) }()
		s.submit(stormRoute, many)
		rage(s, stormRoute, storm)
	})
	calm()
	quiet.expected = <-sent
	t.until(func() bool { return quiet.Succeeded() >= quiet.expected })
	t.verify(quiet)

	late := quiet.Lateness()
	t.record("lateness, p99", report.Percentile(late, 0.99).Seconds(), "s")
	t.record("lateness, median", report.Percentile(late, 0.5).Seconds(), "s")
	t.record("lateness, worst", report.Percentile(late, 1).Seconds(), "s")
	t.record("retries timed", float64(len(late)), "")
}

// trickle hands in one message each quietGap until ctx ends or none is left, and returns how many.
// A message's first wait counts from before its request, so slow intake shows as lateness.
func (s *service) trickle(ctx context.Context, route string, messages []wire.IntakeMessage, f function) int {
	ticker := time.NewTicker(quietGap)
	defer ticker.Stop()
	for i, m := range messages {
		f.FailedElsewhere(i)
		if err := s.accept(route, m); err != nil {
			s.abort(err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return i + 1
		}
	}
	return len(messages)
}

// coldStart times a new worker process until its first delivery. Each repeat has one retry that fell due while no worker ran.
func coldStart(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, succeeds)
	s := t.install(httpRoute(t.name, f, everySecond))
	s.start("bridge")
	times := make([]float64, len(messages))
	for i, m := range messages {
		t.check(s.accept(t.name, m))
		s.awaitWorkflows()
		t.sleep(peer.Step)
		began := time.Now()
		stop := s.start("worker")
		for f.Succeeded() <= i {
			t.sleep(time.Millisecond)
		}
		times[i] = milliseconds(time.Since(began))
		t.until(func() bool {
			waiting, _ := s.holdings(t.name)
			return waiting == 0
		})
		stop()
	}
	t.verify(f)
	spread := report.SpreadOf(times)
	t.record("process start to first delivery, median", spread.Median, "ms")
	t.record("the same, worst", spread.Max, "ms")
}

// onDemand times retries from their due time, with no worker running, until Temporal has started one that delivers them.
func onDemand(t *trial) {
	// The worker that set the timer has long exited by then.
	const wait = 5 * time.Second
	messages := t.corpus(kib).Messages()
	f := t.function(messages, handler.Behaviour{Step: wait})
	s := t.install(httpRoute(t.name, f, "retry: {schedule: "+wait.String()+"}"))
	s.start("bridge")
	stack, err := localstack.Binary()
	t.check(err)
	reprise, err := e2e.Binary()
	t.check(err)
	version := []string{"--deployment", t.name, "--build-id", "1"}
	register := exec.CommandContext(t.ctx, stack, slices.Concat([]string{"on-demand", "--data-dir", t.lab.StackDir}, version,
		[]string{"--"}, s.runner.Env, []string{reprise, "worker", "--exit-when-idle", "1s"}, version)...)
	register.Dir, register.Stderr = t.dir, os.Stderr
	t.check(register.Run())
	for i, m := range messages {
		f.FailedElsewhere(i)
		t.check(s.accept(t.name, m))
		t.until(func() bool { return f.Succeeded() > i })
	}
	t.verify(f)
	t.record("due to delivered, median", milliseconds(report.Percentile(f.Lateness(), 0.5)), "ms")
	t.record("the same, worst", milliseconds(report.Percentile(f.Lateness(), 1)), "ms")
}

func cliStart(t *trial) {
	const calls = 21
	messages := t.corpus(kib).Messages()
	s := t.serve(httpRoute(t.name, t.function(messages, succeeds), parkAtOnce))
	s.submit(t.name, messages)
	s.awaitWorkflows()
	t.record("`reprise --version`", typical(calls, func() { s.command("--version") }), "ms")
	t.record("`reprise dlq count`", typical(calls, func() { s.command("dlq", "count") }), "ms")
}
