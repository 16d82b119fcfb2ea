package source_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func runEach(t *testing.T, b brokertest.Broker, tests map[string]func(*testing.T, brokertest.Broker)) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

func TestDeadLettersOnRocketMQ5(t *testing.T) {
	t.Parallel()
	runEach(t, brokertest.Shared(t), map[string]func(*testing.T, brokertest.Broker){
		"a Java dead letter is redriven to its group only":     redriveToJava,
		"the broker's own retries count toward the schedule":   brokerRetriesCount,
		"a bounced hand-back parks and says why":               bounce,
		"two groups that fail one message keep a record each":  twoGroups,
		"identical members of a Java batch stay apart":         batchMembers,
		"a return waits for its hand-back's outcome":           earlyReturn,
		"a return whose record has expired is stored again":    lateReturn,
		"a republished dead letter that fails again is parked": republish,
		"a missing group is an outage":                         missingGroup,
	})
}

func TestDeadLettersOnRocketMQ49WithACL(t *testing.T) {
	t.Parallel()
	b, _ := brokertest.Private(t, "4.9", "--second-namesrv")
	runEach(t, b, map[string]func(*testing.T, brokertest.Broker){
		"a Java dead letter is redriven to its group only":           redriveToJava,
		"a write-only backlog is read from its start, and only once": backlog,
		"a namespaced route filters by SQL92":                        namespacedRoute,
	})
}

func redriveToJava(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	bystander := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: stacktest.Name(t, "bystander"), Topic: sub.Topic})
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Failing: true})
	require.NoError(t, target.CheckGroup(t.Context(), b.Cluster, sub.Group))
	// The dead-letter topic does not exist yet.
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(2)}, target.NewGroup(b.Sender, sub.Group))
	sent := brokertest.Order(sub.Topic)
	sent.ID = b.Java.Send(t, javatest.ProducerConfig{}, sent)[0]

	d.await("parked exhausted 3", deadLetterLog)
	d.await("1 failed, 2 failed, 3 failed", attemptLog)
	require.Contains(t, enginetest.Value[string](d.Engine, `select error from seen.dead_letters`), sub.Group+" failed it, and RocketMQ records no reason")

	d.redrive(sub.Group, store.Redrive{})
	d.await("parked redrive_failed 4", deadLetterLog)
	d.redrive(sub.Group, store.Redrive{NewRound: true})
	d.await("parked exhausted 7", deadLetterLog)
	require.False(t, enginetest.Value[bool](d.Engine, `select done_at is not null from seen.dedupe`), "a parked message's key must not expire")

	java.SetFailing(false)
	d.await("true", `select (phase = 'started')::text from reprise.cohorts where id = (select cohort from seen.dead_letters)`)
	workflow := enginetest.Value[string](d.Engine, `select workflow_id from seen.dead_letters`)
	require.NoError(t, d.Temporal.SignalWorkflow(t.Context(), workflow, "", "redrive", nil))
	d.await("handed_back exhausted 8", deadLetterLog)
	deliveries := java.Await(8)
	require.Len(t, deliveries, 8)
	for i, seen := range deliveries {
		brokertest.RequireSaw(t, sent, seen)
		require.Equal(t, i, seen.Deliveries)
		require.NotContains(t, seen.Properties, route.GroupProperty)
	}
	require.Len(t, bystander.Await(1), 1)

	// An application copies the hand-back's properties onto a message of its own.
	java.SetFailing(true)
	forwarded := brokertest.Order(sub.Topic)
	forwarded.Properties["REPRISE_HAND_BACK"] = deliveries[7].Properties["REPRISE_HAND_BACK"]
	require.NotEmpty(t, forwarded.Properties["REPRISE_HAND_BACK"])
	b.Publish(t, forwarded)
	d.await("handed_back exhausted 8, parked exhausted 3", deadLetterLog)
}

func brokerRetriesCount(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic,
		MaxReconsumeTimes: javatest.DefaultReconsumeTimes, Failing: true})
	d := startDrain(t, b, only(sub.Group), route.Spec{}, target.NewGroup(b.Sender, sub.Group))
	b.Publish(t, brokertest.Order(sub.Topic))
	d.await("parked exhausted 17", deadLetterLog)
	require.Len(t, java.Deliveries(), 17)
}

// bounce needs queues that are locked by a consumer whom the broker cannot ask, as after an orderly one's crash.
func bounce(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	b.LockQueue(t, sub)
	sender := brokertest.Connect(t, "5", b.Cluster).Sender

	// Between two of its looks a sender misses a bounce, as this target does.
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(5)},
		targetFunc(func(ctx context.Context, delivery *target.Delivery) error {
			_ = target.NewGroup(sender, sub.Group).Deliver(ctx, delivery)
			return target.ErrHandedBack
		}))
	d.Fail(d.route, "unnoticed", 1)

	d.await("parked bounced 2", deadLetterLog)
	d.await("1 failed, 2 failed", attemptLog)
	why := enginetest.Value[string](d.Engine, `select error from seen.dead_letters`)
	require.Contains(t, why, "orderly consumer")
	require.Contains(t, why, "Redrive it again")
}

func twoGroups(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	from := source.DeadLetters{Pattern: sub.Group + "-*"}
	d := startDrain(t, b, from, route.Spec{Policy: retries(0), Dedupe: route.Dedupe{Key: "keys"}}, target.NewOrigin(b.Sender, from.Drains))
	first, second := sub.Group+"-a", sub.Group+"-b"
	consumers := map[string]*javatest.Consumer{}
	for _, group := range []string{first, second} {
		consumers[group] = b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: group, Topic: sub.Topic, Failing: true})
	}
	deadLetter(t, b, source.DrainGroup(first), brokertest.Order(""))
	b.Publish(t, brokertest.Order(sub.Topic))
	d.await(repeated("parked exhausted 1", 2), deadLetterLog)

	d.redrive(second, store.Redrive{})
	d.await("parked redrive_failed", `select state || ' ' || reason from seen.dead_letters where redrives = 1`)
	require.Len(t, consumers[first].Deliveries(), 1)
	require.Len(t, consumers[second].Deliveries(), 2)
	require.Equal(t, 2, d.records(), "the pattern must leave Reprise's own group alone")
}

func batchMembers(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	twin := brokertest.Order(sub.Topic)
	b.Java.Send(t, javatest.ProducerConfig{Batch: true}, twin, twin, twin)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Failing: true})
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(1)}, target.NewGroup(b.Sender, sub.Group))
	d.await(repeated("parked exhausted 2", 3), deadLetterLog)
	require.Len(t, java.Deliveries(), 6)
}

func earlyReturn(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, MaxReconsumeTimes: 3, Failing: true})
	commit := make(chan struct{})
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(4), Timeout: enginetest.Patience}, targetFunc(func(ctx context.Context, delivery *target.Delivery) error {
		err := target.NewGroup(b.Sender, sub.Group).Deliver(ctx, delivery)
		<-commit
		return err
	}))
	d.Fail(d.route, "quick", 1)
	b.AwaitLag(t, drainOf(sub.Group), 1)
	require.Never(t, func() bool {
		lag, err := b.Admin.Lag(t.Context(), source.DrainGroup(sub.Group), rocketmq.DeadLetterTopic(sub.Group))
		return err == nil && lag == 0
	}, 3*time.Second, 100*time.Millisecond, "the return was acknowledged while its record could still finish")
	close(commit)

	// After hand-back 2 the broker made deliveries 3 and 4, which left one retry.
	d.await("parked exhausted 5", deadLetterLog)
	d.await("1 failed, 2 failed, 5 failed", attemptLog)
}

func lateReturn(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	leave := b.Attend(t, sub.Group)
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(1), Dedupe: route.Dedupe{Key: "keys"}}, target.NewGroup(b.Sender, sub.Group))
	order := brokertest.Order("")
	deadLetter(t, b, sub.Group, order)
	d.await("1 failed, 2 handed_back", attemptLog)
	leave()
	d.Expire(store.Retention{Dedupe: time.Hour})
	require.Equal(t, 1, d.records(), "a hand-back stays until a person closes it")
	_, err := d.Store.Discard(t.Context(), store.Filter{State: view.StateHandedBack}, store.Change{Actor: "oncall"})
	require.NoError(t, err)
	d.Expire(store.Retention{Dedupe: time.Hour})
	require.Zero(t, d.records())

	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Failing: true})
	d.await("parked exhausted 2", deadLetterLog)
}

func republish(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Failing: true})
	d := startDrain(t, b, only(sub.Group), route.Spec{Policy: retries(5)}, target.NewTopic(b.Sender, sub.Topic))
	sent := brokertest.Order(sub.Topic)
	b.Publish(t, sent)

	d.await("parked permanent 1", deadLetterLog)
	d.await("1 failed, 2 succeeded, 1 failed", attemptLog)
	require.Len(t, java.Deliveries(), 2)
	brokertest.RequireSaw(t, sent, java.Deliveries()[1])
}

func missingGroup(t *testing.T, b brokertest.Broker) {
	group := stacktest.Name(t, "mistyped")
	require.ErrorIs(t, target.CheckGroup(t.Context(), b.Cluster, group), rocketmq.ErrNoGroup)

	order := &target.Delivery{Message: &reprise.Message{Topic: "orders", Body: []byte("x")}}
	missing := target.NewGroup(b.Sender, group).Deliver(t.Context(), order)
	require.ErrorIs(t, missing, target.ErrUnreachable)
	require.ErrorContains(t, missing, "has no retry topic")

	nameless := &target.Delivery{Message: &reprise.Message{Topic: "orders", Properties: map[string]string{route.GroupProperty: "another"}}}
	err := target.NewOrigin(b.Sender, only(group).Drains).Deliver(t.Context(), nameless)
	require.ErrorAs(t, err, new(*reprise.PermanentError))
	require.ErrorContains(t, err, "no consumer group that this route drains")
}

func backlog(t *testing.T, b brokertest.Broker) {
	group := stacktest.Name(t, "old")
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	dlq := drainOf(group)
	require.NoError(t, b.Admin.SetPlacement(t.Context(), dlq.Topic, rocketmq.Placement{Broker: brokers[0], Writable: true, ReadQueues: 1, WriteQueues: 1}))
	deadLetter(t, b, group, brokertest.Numbered("", 40)...)

	var calls atomic.Int64
	d := startDrain(t, b, only(group), route.Spec{Policy: retries(1)}, target.Handler(func(context.Context, *reprise.Message) error {
		calls.Add(1)
		return nil
	}))
	d.await(repeated("1 failed, 2 succeeded", 40), attemptLog)
	d.stop()

	b.Commit(t, dlq, 0)
	b.AwaitLag(t, dlq, 40)
	d.Go(d.run)
	b.AwaitLag(t, dlq, 0)
	require.Equal(t, 40, d.records())
	require.EqualValues(t, 40, calls.Load())
}

func namespacedRoute(t *testing.T, b brokertest.Broker) {
	require.Len(t, b.Cluster.NameServers, 2)
	sub := rocketmq.Subscription{Topic: "shop%" + stacktest.Name(t, "topic"), Group: "shop%" + stacktest.Name(t, "filter"), SQL: "amount > 50", FromFirst: true}
	group := stacktest.Name(t, "java")
	require.NoError(t, b.Admin.CreateTopic(t.Context(), sub.Topic, 1))
	// The Java group reads another topic, and so gets only what the route hands to it.
	require.NoError(t, b.Admin.CreateTopic(t.Context(), sub.Topic+"-other", 1))
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Namespace: "shop", Group: group, Topic: strings.TrimPrefix(sub.Topic, "shop%") + "-other"})

	e := enginetest.New(t)
	r := e.Add(route.Spec{Name: "large"}, target.NewGroup(b.Sender, "shop%"+group))
	e.Go(func(ctx context.Context) error { return source.Consume(ctx, b.Cluster, sub, e.Intake, r) })
	small, large := brokertest.Order(sub.Topic), brokertest.Order(sub.Topic)
	small.Properties["amount"], large.Properties["amount"] = "5", "500"
	b.Publish(t, small, large, large)

	b.AwaitLag(t, sub, 0)
	b.AwaitLag(t, rocketmq.Subscription{Topic: "%RETRY%shop%" + group, Group: "shop%" + group}, 0)
	require.Len(t, java.Await(1), 1)
	large.Topic = strings.TrimPrefix(sub.Topic, "shop%")
	brokertest.RequireSaw(t, large, java.Deliveries()[0])
}
