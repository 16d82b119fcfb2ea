package workload

import (
	"errors"
	"fmt"
	"net/url"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/internal/view"
)

const stormFailures = 2

var (
	failsTwice = handler.Behaviour{Failures: stormFailures, Step: peer.Step}
	succeeds   = handler.Behaviour{}
)

// repriseFinished counts the messages that succeeded, at their first delivery or later. No endpoint shows the former.
const repriseFinished = `select (select count(*) from reprise.dedupe where done_at is not null)
	+ (select coalesce(sum(n), 0)::bigint from reprise.route_counts where state = 'done')`

func intakeStorm(size int) func(*trial) {
	return func(t *trial) {
		messages := t.corpus(size).Messages()
		f := t.function(messages, failsTwice)
		s := t.serve(httpRoute(t.name, f, everySecond))
		t.recordRate(report.Rate, s.storm(t.name, messages, f))
	}
}

// race times a peer until f has had every success and recorded is true.
func (t *trial) race(p *peer.Process, f function, recorded func() bool) stretch {
	took := t.clock(func() {
		t.check(p.Begin())
		t.await(f)
		t.until(recorded)
	})
	t.verify(f)
	return took
}

func (t *trial) riverIdle() bool { return ask[bool](t, peer.RiverIdle) }

// queueing has River or Asynq deliver messages that each fail twice. job needs only its kind, queues and gap.
func (t *trial) queueing(job peer.Job) stretch {
	f, idle := t.function(t.corpus(kib).Messages(), failsTwice), t.riverIdle
	job.Corpus, job.HandlerURL = t.corpus(kib), f.url
	if job.Kind == peer.Asynq {
		redis := t.startRedis()
		job.Redis = redis.Options().Addr
		idle = func() bool {
			idle, err := peer.AsynqIdle(t.ctx, redis)
			t.check(err)
			return idle
		}
	}
	return t.race(t.peer(job), f, idle)
}

func peerStorm(kind peer.Kind, queues int) func(*trial) {
	return func(t *trial) { t.recordRate(report.Rate, t.queueing(peer.Job{Kind: kind, Queues: queues})) }
}

func pooledStorm(t *trial) {
	if t.env.Pooler == "" {
		t.check(errors.New("the stack needs --pooler"))
	}
	address, err := url.Parse(t.env.DatabaseURL)
	t.check(err)
	address.Host = t.env.Pooler
	t.env.DatabaseURL = address.String()
	intakeStorm(kib)(t)
}

// allCompleted returns a test of whether the trial's task queue has a completed workflow for every message.
func (t *trial) allCompleted() func() bool {
	c, err := peer.DialTemporal(t.ctx, t.env)
	t.check(err)
	t.cleanups = append(t.cleanups, func() error { c.Close(); return nil })
	query := fmt.Sprintf("TaskQueue = '%s' and ExecutionStatus = 'Completed'", t.name)
	return func() bool {
		answer, err := c.CountWorkflow(t.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		t.check(err)
		if int(answer.GetCount()) < t.messages {
			// Temporal limits the rate of these queries.
			t.sleep(4 * poll)
			return false
		}
		return true
	}
}

func repriseEach(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, failsTwice)
	s := t.serve(httpRoute(t.name, f, everySecond, "cohort: {max_size: 1}"))
	completed := t.allCompleted()
	t.recordRate(report.Rate, t.clock(func() {
		s.submit(t.name, messages)
		s.drain(t.name, f)
		t.until(completed)
	}))
	t.verify(f)
}

func temporalEach(t *trial) {
	f := t.function(t.corpus(kib).Messages(), failsTwice)
	p := t.peer(peer.Job{Kind: peer.Temporal, Corpus: t.corpus(kib), HandlerURL: f.url})
	t.recordRate(report.Rate, t.race(p, f, t.allCompleted()))
}

func repriseFromTopic(failures int) func(*trial) {
	return func(t *trial) {
		messages := t.corpus(kib).Messages()
		f := t.function(messages, handler.Behaviour{Failures: failures, Step: peer.Step})
		t.readTopic(t.install(httpRoute(t.name, f, everySecond, t.consume(t.topic(t.corpus(kib), messages)))), f)
	}
}

// readTopic starts its clock at the first delivery, which leaves out the time that it takes to join a group.
func (t *trial) readTopic(s *service, f function) {
	took := t.clock(func() {
		s.start("serve")
		s.drain(t.name, f)
		t.until(func() bool { return ask[int](t, repriseFinished) == t.messages })
	})
	t.verify(f)
	t.recordRate(report.Rate, took.from(f.FirstCall()))
}

func consumerFromTopic(kind peer.Kind, failures int) func(*trial) {
	return func(t *trial) {
		messages := t.corpus(kib).Messages()
		f := t.function(messages, handler.Behaviour{Failures: failures, Step: peer.Step})
		job := peer.Job{Kind: kind, Topic: t.topic(t.corpus(kib), messages), HandlerURL: f.url, Healthy: failures == 0}
		if kind == peer.ConsumerRedis {
			job.Redis = t.startRedis().Options().Addr
		}
		took := t.race(t.peer(job), f, func() bool { return kind != peer.Consumer || ask[int](t, peer.ConsumerFinished) == t.messages })
		t.recordRate(report.Rate, took.from(f.FirstCall()))
	}
}

// Dead letters have usually lain for a while, so both sides of a redrive start vacuumed and analyzed.
func repriseRedrive(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, succeeds)
	s := t.serve(httpRoute(t.name, f, parkAtOnce))
	s.submit(t.name, messages)
	s.awaitWorkflows()
	t.exec("vacuum analyze")
	t.recordRate(report.Rate, s.redrive(t.name, f, view.JobOptions{}))
}

func riverRedrive(kind peer.Kind) func(*trial) {
	return func(t *trial) {
		f := t.function(t.corpus(kib).Messages(), succeeds)
		p := t.peer(peer.Job{Kind: kind, Corpus: t.corpus(kib), HandlerURL: f.url})
		t.exec("vacuum analyze")
		t.recordRate(report.Rate, t.race(p, f, t.riverIdle))
	}
}
