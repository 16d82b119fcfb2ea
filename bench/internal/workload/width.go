package workload

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/internal/view"
)

func slowHandler(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, handler.Behaviour{Delay: 200 * time.Millisecond})
	s := t.serve(httpRoute(t.name, f, everySecond))
	t.recordRate("rate, from the first call", s.storm(t.name, messages, f).from(f.FirstCall()))
}

// goHandler's rows show that each failed call was rolled back, and each success committed once.
func goHandler(t *trial) {
	t.exec(`create table payments (message_id text not null, attempt integer not null)`)
	p := t.peer(peer.Job{Kind: peer.GoHandler, Topic: t.topic(t.corpus(kib), t.corpus(kib).Messages())})
	t.recordRate(report.Rate, t.clock(func() {
		t.check(p.Begin())
		t.until(func() bool {
			t.sleep(3 * poll)
			return ask[int](t, `select count(*) from payments`) >= t.messages
		})
	}))
	t.sleep(afterglow)
	t.expect("rows", ask[int](t, `select count(*) from payments`), t.messages)
	t.expect("messages with a row from their second call", ask[int](t, `select count(distinct message_id) from payments where attempt = 2`), t.messages)
}

// drainAndHandBack has a push consumer dead-letter every message, and then get each one back.
func drainAndHandBack(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, handler.Behaviour{Failures: 1})
	t.check(t.peer(peer.Job{Kind: peer.ConsumerGivingUp, Topic: t.topic(t.corpus(kib), messages), HandlerURL: f.url}).Begin())
	// The consumer is the application here, so only Reprise is metered.
	t.contenders = nil
	t.awaitDeadLetters()

	s := t.install(fmt.Sprintf("%s: {source: {dead_letters: {group: %[1]s}}, target: {consumer_group: %[1]s}, %s}", t.name, parkAtOnce))
	t.recordRate("drain, with the service's start", t.clock(func() {
		s.start("serve")
		t.until(func() bool {
			_, parked := s.holdings(t.name)
			return parked == t.messages
		})
	}))
	s.awaitWorkflows()
	t.recordRate("hand-back, until consumed", s.redrive(t.name, f, view.JobOptions{Canary: new(0)}))
}

func exportAndImport(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, succeeds)
	s := t.install(httpRoute(t.name, f, parkAtOnce))
	stop := s.start("serve")
	s.submit(t.name, messages)
	s.awaitWorkflows()
	file := filepath.Join(t.dir, "export.jsonl")
	t.recordRate("export", t.clock(func() { s.command("dlq", "export", "--route", t.name, "--out", file) }))
	stop()

	t.env.DatabaseURL = t.newDatabase(t.name + "_copy")
	s = t.install(httpRoute(t.name, f, parkAtOnce))
	// The first database's workflows are still open, and must not reach the second.
	s.runner = s.runner.With("REPRISE_TASK_QUEUE=" + t.name + "-copy")
	s.start("serve")
	t.recordRate("import", t.clock(func() { s.command("dlq", "import", file) }))
	// The handler's check shows that every body came through.
	s.redrive(t.name, f, view.JobOptions{})
}

func singleRequests(t *trial) {
	const senders = 32
	messages := t.corpus(kib).Messages()
	s := t.serve(httpRoute(t.name, t.function(messages, succeeds), tomorrow))
	alone := (len(messages) + 49) / 50
	took := t.clock(func() {
		t.concurrently(senders, len(messages)-alone, func(i int) error { return s.accept(t.name, messages[alone+i]) })
	})
	t.record(fmt.Sprintf("intake from %d senders", senders), float64(len(messages)-alone)/took.seconds(), "messages/s")
	t.record("a lone request, median", typical(alone, func() {
		alone--
		t.check(s.accept(t.name, messages[alone]))
	}), "ms")
	waiting, _ := s.holdings(t.name)
	t.expect("waiting messages", waiting, t.messages)
}
