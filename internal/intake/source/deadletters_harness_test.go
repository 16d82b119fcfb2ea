package source_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

const (
	// attemptLog and deadLetterLog spell out a whole database, in order.
	attemptLog    = `select coalesce(string_agg(number || ' ' || outcome, ', ' order by message, number), '') from seen.attempts`
	deadLetterLog = `select coalesce(string_agg(concat_ws(' ', state, reason, attempts), ', ' order by id), '') from seen.dead_letters`
	recordCount   = `select count(*) from reprise.messages`
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func retries(n int) reprise.Policy { return reprise.Schedule(50 * time.Millisecond).WithMaxRetries(n) }

// drain is an engine with one route whose source is dead letters.
type drain struct {
	*enginetest.Engine
	t     *testing.T
	route *delivery.Route
	run   func(context.Context) error
	stop  func()
}

func startDrain(t *testing.T, b brokertest.Broker, from source.DeadLetters, spec route.Spec, to target.Target) *drain {
	d := &drain{Engine: enginetest.New(t), t: t}
	spec.Name = "drained"
	d.route = d.Add(spec, to)
	d.Start(engine.WorkerOptions{})
	d.run = func(ctx context.Context) error { return source.Drain(ctx, b.Cluster, from, d.Intake, d.route) }
	d.stop = d.Go(d.run)
	return d
}

func only(group string) source.DeadLetters { return source.DeadLetters{Groups: []string{group}} }

func (d *drain) await(want, sql string, args ...any) {
	d.t.Helper()
	enginetest.Await(d.Engine, want, sql, args...)
}

func (d *drain) records() int { return enginetest.Value[int](d.Engine, recordCount) }

// redrive redrives the dead letter whose message has the given group.
func (d *drain) redrive(group string, how store.Redrive) {
	d.t.Helper()
	var id, generation int
	require.NoError(d.t, d.DB.QueryRow(d.t.Context(), `select id, generation from seen.dead_letters join reprise.messages using (id)
		where properties->>'REPRISE_GROUP' = $1`, group).Scan(&id, &generation))
	edit := store.Edit{Generation: generation, Apply: func(*reprise.Message) error { return nil }, Redrive: &how}
	require.NoError(d.t, d.Store.Edit(d.t.Context(), int64(id), edit, store.Change{Actor: "oncall"}))
}

func drainOf(group string) rocketmq.Subscription {
	return rocketmq.Subscription{Topic: rocketmq.DeadLetterTopic(group), Group: source.DrainGroup(group)}
}

// deadLetter puts messages straight into a group's dead-letter topic, where they have no ORIGIN_MESSAGE_ID.
func deadLetter(t *testing.T, b brokertest.Broker, group string, messages ...rocketmq.Message) {
	t.Helper()
	require.NoError(t, b.Admin.CreateTopic(t.Context(), rocketmq.DeadLetterTopic(group), 1))
	for _, m := range messages {
		m.Topic = rocketmq.DeadLetterTopic(group)
		b.Publish(t, m)
	}
}

func repeated(text string, n int) string { return strings.Repeat(", "+text, n)[2:] }

// targetFunc lets a test act around a real target.
type targetFunc func(context.Context, *target.Delivery) error

func (f targetFunc) Deliver(ctx context.Context, d *target.Delivery) error { return f(ctx, d) }
