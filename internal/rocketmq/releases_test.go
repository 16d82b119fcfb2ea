package rocketmq_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

type behaviour struct {
	name string
	test func(*testing.T, broker)
}

var onEveryRelease = []behaviour{
	{"a Java dead letter is handed back to its group only", handBackToJava},
	{"a hand-back reaches a Go consumer", handBackToGo},
	{"a hand-back says where it was stored", handBackPosition},
	{"a hand-back waits for its group to exist and to run", handBackToMissingGroup},
	{"every member of a Java batch is handled", javaBatch},
	{"tag and SQL92 filters select messages", filters},
	{"the largest bodies arrive whole", largestBodies},
	{"a write-only dead-letter topic is read from its start", writeOnlyDeadLetters},
	{"a deleted dead-letter topic is read from its new start", deletedDeadLetters},
	{"a new group that starts at the end gets no older message", fromLast},
	{"a group that began at the end of an empty topic misses nothing", fromLastOfEmptyTopic},
	{"a reset past a backlog ends its deliveries", resetPastBacklog},
	{"a reset to the start delivers again", resetToStart},
	{"mqadmin shows the consumer and resets its offsets", mqadminWorks},
	{"a group whose members read another topic too is not joined", groupOfTwoTopics},
	{"old messages are found and read again", findAndReread},
	{"the admin creates and lists", adminCreatesAndLists},
}

func run(t *testing.T, b broker, behaviours ...behaviour) {
	for _, each := range slices.Concat(behaviours, onEveryRelease) {
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			each.test(t, b)
		})
	}
}

func TestRocketMQ5(t *testing.T) {
	t.Parallel()
	run(t, sharedBroker(t),
		behaviour{"a running orderly consumer gets its hand-backs", handBackToOrderly},
		behaviour{"a group that ignores its retry topic is refused", handBackToBroadcast},
		behaviour{"compressed Java bodies arrive plain", javaCompression},
		behaviour{"namespaced names work in full", namespaces})
}

func TestRocketMQ49WithACL(t *testing.T) {
	t.Parallel()
	b, _ := privateBroker(t, "4.9")
	t.Run("a synchronous master without a slave is sent each message once", func(t *testing.T) {
		b.configure(t, "brokerRole=SYNC_MASTER")
		defer b.configure(t, "brokerRole=ASYNC_MASTER")
		sendsOnce(t, b)
	})
	run(t, b,
		behaviour{"an orderly group's failure is not taken for a bounce", orderlyFailure},
		behaviour{"wrong credentials are refused at once", wrongCredentials})
}

func handBackToJava(t *testing.T, b broker) {
	sub := b.Subscription(t, 2)
	bystander := b.collect(t, sub)
	group := stacktest.Name(t, "java")
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: group, Topic: sub.Topic, MaxReconsumeTimes: 1, Failing: true})
	dlq := b.deadLetters(t, group)
	sent := brokertest.Order(sub.Topic)
	b.Publish(t, sent)

	dead := dlq.await(t, 1)[0]
	require.Equal(t, sent, brokertest.Content(dead))
	require.Equal(t, 2, dead.Deliveries)
	require.Equal(t, bystander.await(t, 1)[0].Origin, dead.Origin)

	// Its retries are used up, so one more failure brings it straight back.
	dead.Properties["stamp"] = "round-1"
	require.NoError(t, b.handBack(t, group, dead))
	again := dlq.await(t, 2)[1]
	require.Equal(t, brokertest.Content(dead), brokertest.Content(again))
	require.Equal(t, 3, again.Deliveries)
	require.False(t, again.Bounced(dead.Deliveries))

	java.SetFailing(false)
	require.NoError(t, b.handBack(t, group, again))
	deliveries := java.Await(4)
	require.Len(t, deliveries, 4)
	brokertest.RequireSaw(t, again, deliveries[3])
	require.Equal(t, 3, deliveries[3].Deliveries)

	last := brokertest.Numbered(sub.Topic, 1)
	b.Publish(t, last...)
	bystander.awaitEach(t, last)
	require.Equal(t, []string{sent.ID, last[0].ID}, ids(bystander.all()))
	require.Len(t, dlq.all(), 2)
}

func handBackToGo(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	push, err := consumer.NewPushConsumer(
		consumer.WithNameServer(b.Cluster.NameServers),
		consumer.WithCredentials(primitive.Credentials{AccessKey: b.Cluster.AccessKey, SecretKey: b.Cluster.SecretKey}),
		consumer.WithGroupName(sub.Group),
		consumer.WithInstance(sub.Group))
	require.NoError(t, err)
	var seen inbox
	require.NoError(t, push.Subscribe(sub.Topic, consumer.MessageSelector{}, func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return consumer.ConsumeRetryLater, seen.handle(ctx, []rocketmq.Message{rocketmq.FromClient(batch[0])})
	}))
	require.NoError(t, push.Start())
	t.Cleanup(push.Suspend) // its Shutdown can crash the process

	sent := brokertest.Order(sub.Topic)
	sent.Deliveries = 17
	require.NoError(t, b.handBack(t, sub.Group, sent))
	require.Equal(t, brokertest.Content(sent), brokertest.Content(seen.await(t, 1)[0]))

	dead := b.deadLetters(t, sub.Group).await(t, 1)[0]
	require.Equal(t, brokertest.Content(sent), brokertest.Content(dead))
	require.Equal(t, 18, dead.Deliveries)
	require.False(t, dead.Bounced(sent.Deliveries))
	require.Len(t, seen.all(), 1)
}

func handBackToMissingGroup(t *testing.T, b broker) {
	group := stacktest.Name(t, "mistyped")
	err := b.handBack(t, group, brokertest.Order("orders"))
	require.ErrorIs(t, err, rocketmq.ErrNoGroup)
	require.ErrorContains(t, err, group)
	exists, err := b.Admin.GroupExists(t.Context(), group)
	require.NoError(t, err)
	require.False(t, exists)

	require.NoError(t, b.Admin.CreateGroup(t.Context(), group))
	require.ErrorIs(t, b.handBack(t, group, brokertest.Order("orders")), rocketmq.ErrGroupOffline)
	b.AwaitLag(t, rocketmq.Subscription{Group: group, Topic: rocketmq.RetryTopic(group)}, 0)
}

func handBackToBroadcast(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	b.Publish(t, brokertest.Order(sub.Topic))
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Broadcast: true}).Await(1)

	err := b.handBack(t, sub.Group, brokertest.Order(sub.Topic))
	require.ErrorIs(t, err, rocketmq.ErrCannotHandBack)
	require.ErrorContains(t, err, "do not read its retry topic")
	b.AwaitLag(t, rocketmq.Subscription{Group: sub.Group, Topic: "%RETRY%" + sub.Group}, 0)
}

func orderlyFailure(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Orderly: true, MaxReconsumeTimes: 2, Failing: true})
	sent := brokertest.Order(sub.Topic)
	sent.Deliveries = 5
	require.NoError(t, b.handBack(t, sub.Group, sent))
	brokertest.RequireSaw(t, sent, java.Await(1)[0])

	dead := b.deadLetters(t, sub.Group).await(t, 1)[0]
	require.Equal(t, brokertest.Content(sent), brokertest.Content(dead))
	require.Equal(t, sent.Deliveries, dead.Deliveries, "the count alone would suggest a bounce")
	require.False(t, dead.Bounced(sent.Deliveries))
}

func namespaces(t *testing.T, b broker) {
	topic, group := stacktest.Name(t, "topic"), stacktest.Name(t, "group")
	sent := brokertest.Order("shop%" + topic)
	require.NoError(t, b.Admin.CreateTopic(t.Context(), sent.Topic, 1))
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Namespace: "shop", Group: group, Topic: topic, Failing: true})
	b.Publish(t, sent)
	dead := b.deadLetters(t, "shop%"+group).await(t, 1)[0]
	require.Equal(t, sent, brokertest.Content(dead))

	groups, err := b.Admin.DeadLetterGroups(t.Context())
	require.NoError(t, err)
	require.Contains(t, groups, "shop%"+group)
	require.NoError(t, b.handBack(t, "shop%"+group, dead))
	sent.Topic = topic
	brokertest.RequireSaw(t, sent, java.Await(2)[1])
}

func javaBatch(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	twin := brokertest.Order(sub.Topic)
	sent := b.Java.Send(t, javatest.ProducerConfig{Batch: true}, twin, twin, twin)
	got := b.collect(t, sub).await(t, 3)
	require.ElementsMatch(t, sent, ids(got))
	origins := map[string]bool{}
	for _, m := range got {
		origins[m.Origin] = true
	}
	require.Len(t, origins, 3)

	group := stacktest.Name(t, "java")
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: group, Topic: sub.Topic, Failing: true})
	for _, dead := range b.deadLetters(t, group).await(t, 3) {
		require.True(t, origins[dead.Origin], "each dead letter names its own first copy")
		delete(origins, dead.Origin)
	}
}

func javaCompression(t *testing.T, b broker) {
	for _, compression := range []string{"ZLIB", "LZ4", "ZSTD"} {
		sub := b.Subscription(t, 1)
		plain, bomb := brokertest.Order(sub.Topic), brokertest.Order(sub.Topic)
		plain.Body = bytes.Repeat([]byte("订单 paid "), 100_000)
		bomb.Body = make([]byte, rocketmq.MaxBodyBytes+1)
		sent := b.Java.Send(t, javatest.ProducerConfig{Compression: compression}, plain, bomb)
		plain.ID = sent[0]

		for _, m := range b.collect(t, sub).await(t, 2) {
			if m.ID == plain.ID {
				require.Equal(t, plain, brokertest.Content(m), compression)
				continue
			}
			require.Contains(t, strings.ToUpper(m.Damage), compression)
			require.Contains(t, m.Damage, "inflates to more than 16 MiB")
			require.NotEmpty(t, m.Body)
			require.Less(t, len(m.Body), 1<<20)
			require.ErrorIs(t, b.Send(t.Context(), m), rocketmq.ErrInvalid)
		}
	}
}

func filters(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	messages := brokertest.Numbered(sub.Topic, 4)
	// "Aa" and "BB" have one Java hash, which is all that the broker compares.
	for i, tag := range []string{"Aa", "BB", "支付", ""} {
		messages[i].Tag = tag
		messages[i].Properties = map[string]string{"amount": strings.Repeat("9", i+1)}
	}
	b.Publish(t, messages...)

	byTag, bySQL := sub, sub
	byTag.Tags = "Aa || 支付"
	bySQL.Group, bySQL.SQL = stacktest.Name(t, "sql"), "amount > 50 AND amount < 5000"
	tagged, selected := b.collect(t, byTag), b.collect(t, bySQL)
	b.AwaitLag(t, byTag, 0)
	b.AwaitLag(t, bySQL, 0)
	require.ElementsMatch(t, []string{messages[0].ID, messages[2].ID}, ids(tagged.all()))
	require.ElementsMatch(t, ids(messages[1:3]), ids(selected.all()))

	err := b.refusal(t, rocketmq.Subscription{Topic: stacktest.Name(t, "later"), Group: sub.Group, SQL: "amount >"})
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
	require.ErrorContains(t, err, `SQL92 filter "amount >"`)
}

func largestBodies(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	messages := brokertest.Numbered(sub.Topic, 2)
	messages[0].Body = noise(4 << 20)
	messages[1].Body = bytes.Repeat([]byte{'a'}, rocketmq.MaxBodyBytes)
	b.Publish(t, messages...)
	for _, m := range b.collect(t, sub).await(t, 2) {
		require.True(t, bytes.Equal(messages[slices.Index(ids(messages), m.ID)].Body, m.Body))
	}
}

func writeOnlyDeadLetters(t *testing.T, b broker) {
	group := stacktest.Name(t, "old")
	topic := rocketmq.DeadLetterTopic(group)
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	writeOnly := rocketmq.Placement{Broker: brokers[0], Writable: true, ReadQueues: 1, WriteQueues: 1}
	require.NoError(t, b.Admin.SetPlacement(t.Context(), topic, writeOnly))
	placements, err := b.Admin.Placements(t.Context(), topic)
	require.NoError(t, err)
	require.Equal(t, []rocketmq.Placement{writeOnly}, placements)
	backlog := brokertest.Numbered(topic, 3)
	b.Publish(t, backlog...)

	b.deadLetters(t, group).awaitEach(t, backlog)
}

func deletedDeadLetters(t *testing.T, b broker) {
	group := stacktest.Name(t, "cleared")
	topic := rocketmq.DeadLetterTopic(group)
	require.NoError(t, b.Admin.CreateTopic(t.Context(), topic, 1))
	dlq := b.deadLetters(t, group)
	b.Publish(t, brokertest.Numbered(topic, 10)...)
	dlq.await(t, 10)

	const deleteTopic = 215
	b.Operate(t, remoting.Command{Code: deleteTopic, Fields: remoting.Fields{"topic": topic}})
	fresh := brokertest.Numbered(topic, 2)
	b.Publish(t, fresh...)
	dlq.awaitEach(t, fresh)
}

func adminCreatesAndLists(t *testing.T, b broker) {
	ctx := t.Context()
	sub := b.Subscription(t, 3)
	require.NoError(t, b.Admin.CreateTopic(ctx, sub.Topic, 1), "an existing topic is left as it is")
	require.NoError(t, b.Admin.CreateGroup(ctx, sub.Group))
	groups, err := b.Admin.Groups(ctx)
	require.NoError(t, err)
	require.Contains(t, groups, sub.Group)
	for topic, want := range map[string]bool{sub.Topic: true, sub.Topic + "-not": false} {
		exists, err := b.Admin.TopicExists(ctx, topic)
		require.NoError(t, err)
		require.Equal(t, want, exists)
	}
	brokers, err := b.Admin.Brokers(ctx)
	require.NoError(t, err)
	version, err := b.Admin.Version(ctx, brokers[0])
	require.NoError(t, err)
	require.Regexp(t, `^`+b.Java.Version+`(\.\d+)+$`, version)

	b.Publish(t, brokertest.Numbered(sub.Topic, 6)...)
	b.AwaitLag(t, sub, 6)
	progress, err := b.Offsets(ctx, sub.Group, sub.Topic)
	require.NoError(t, err)
	require.Len(t, progress, 3)
}

func wrongCredentials(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	deadLetters := rocketmq.DeadLetterTopic(sub.Group)
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	require.NoError(t, b.Admin.SetPlacement(t.Context(), deadLetters, rocketmq.Placement{Broker: brokers[0], Writable: true, ReadQueues: 1, WriteQueues: 1}))

	for _, keys := range [][2]string{{brokertest.AccessKey, "wrong-secret"}, {"wrong-access", brokertest.SecretKey}, {"", ""}} {
		stranger := broker{brokertest.Connect(t, b.Java.Version, rocketmq.Cluster{NameServers: b.Cluster.NameServers, AccessKey: keys[0], SecretKey: keys[1]})}
		require.ErrorIs(t, stranger.refusal(t, sub), rocketmq.ErrDenied, keys)
		require.ErrorIs(t, stranger.refusal(t, rocketmq.Subscription{Topic: "not-yet", Group: sub.Group}), rocketmq.ErrDenied, keys)
		err := stranger.Send(t.Context(), brokertest.Order(sub.Topic))
		require.ErrorIs(t, err, rocketmq.ErrDenied)
		require.NotContains(t, err.Error(), "-secret")
		require.ErrorContains(t, stranger.Admin.MakeReadable(t.Context(), deadLetters),
			"mqadmin updateTopic -n '"+strings.Join(b.Cluster.NameServers, ";")+"' -b "+brokers[0].Addr+" -t '"+deadLetters+"' -r 1 -w 1 -p 6")
	}
}
