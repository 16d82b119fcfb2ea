package rocketmq_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// The steps take turns with one cluster, because starting one costs more than they do.
func TestTwoMasters(t *testing.T) {
	t.Parallel()
	b, stack := privateBroker(t, "5", "--second-master", "--slave")
	t.Run("a topic that is unlisted for a moment stays on its master", func(t *testing.T) { unlistedTopic(t, b, stack) })
	b.configure(t, "autoCreateTopicEnable=false")
	b.OperateOn(t, stack.NameServer, remoting.Command{Code: deleteRoute, Fields: remoting.Fields{"topic": "TBW102"}})

	t.Run("an account with only SUB consumes", func(t *testing.T) { subscriberOnly(t, b) })
	t.Run("an orderly consumer gets hand-backs where no topic is created on demand", func(t *testing.T) { handBackToOrderly(t, b) })
	t.Run("wiped write permission is an outage", func(t *testing.T) { wipedPermission(t, b) })
	t.Run("all goes through the healthy master while the other hangs", func(t *testing.T) { hangingMaster(t, b, stack) })
	t.Run("a master that begins to hang fails only what it was already sent", func(t *testing.T) { hangMidway(t, b, stack) })
	t.Run("queues are split as Java splits them while a slave stands in", func(t *testing.T) { splitBesideSlave(t, b, stack) })
	t.Run("losing the only master with a topic is an outage", func(t *testing.T) { lostMaster(t, b, stack) })
}

// deleteRoute has a name server forget a topic, until its brokers register again.
const deleteRoute = 216

// unlistedTopic is what a sender sees as a master comes back: the name server lists it, but not yet its topics.
func unlistedTopic(t *testing.T, b broker, stack *stacktest.Stack) {
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	topic := stacktest.Name(t, "topic")
	require.NoError(t, b.Admin.SetPlacement(t.Context(), topic,
		rocketmq.Placement{Broker: brokers[0], Readable: true, Writable: true, ReadQueues: 8, WriteQueues: 8}))
	sendWithEachKey := func() {
		for _, key := range strings.Split("abcdefghijklmnop", "") {
			m := brokertest.Order(topic)
			m.Properties = map[string]string{rocketmq.ShardingKeyProperty: key}
			require.NoError(t, b.Send(t.Context(), m))
		}
	}
	require.Eventually(t, func() bool {
		_, err := b.Admin.Placements(t.Context(), topic)
		return err == nil
	}, patience, tick)
	sendWithEachKey()
	time.Sleep(10 * time.Second) // until the sender looks the topic up again
	b.OperateOn(t, stack.NameServer, remoting.Command{Code: deleteRoute, Fields: remoting.Fields{"topic": topic}})
	for range 10 {
		sendWithEachKey()
		time.Sleep(100 * time.Millisecond)
		placements, _ := b.Admin.Placements(t.Context(), topic) // It may still be unlisted.
		require.False(t, slices.ContainsFunc(placements, func(p rocketmq.Placement) bool { return p.Broker.Name != brokers[0].Name }))
	}
}

// requireOutage has a hand-back, a republish and a producer's send meet an outage.
func requireOutage(t *testing.T, b broker, sub rocketmq.Subscription) {
	t.Helper()
	for _, to := range []target.Target{target.NewGroup(b.Sender, sub.Group), target.NewTopic(b.Sender, sub.Topic)} {
		err := to.Deliver(t.Context(), delivery(sub.Topic))
		assert.ErrorIs(t, err, target.ErrUnreachable)
		assert.NotErrorAs(t, err, new(*reprise.PermanentError))
	}
	var kept []string
	keep := func(_ context.Context, m reprise.Message, _ string) error {
		kept = append(kept, m.ID)
		return nil
	}
	producer := send.Producer{Sender: b.Sender, Waits: []time.Duration{}, Keep: keep}
	receipt, err := producer.Send(t.Context(), brokertest.Order(sub.Topic))
	require.NoError(t, err)
	require.Equal(t, []string{receipt.ID}, kept)
}

func wipedPermission(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	onBoth := func(code int) {
		for _, name := range []string{"broker-a", "broker-b"} {
			b.OperateOn(t, b.Cluster.NameServers[0], remoting.Command{Code: code, Fields: remoting.Fields{"brokerName": name}})
		}
	}
	const wipeWritePermission, addWritePermission = 205, 327
	onBoth(wipeWritePermission)
	defer onBoth(addWritePermission)
	b = b.reconnect(t)
	requireOutage(t, b, sub)

	onBoth(addWritePermission)
	require.NoError(t, b.handBack(t, sub.Group, brokertest.Order(sub.Topic)))
	require.NoError(t, b.Send(t.Context(), brokertest.Order(sub.Topic)))
}

func hangingMaster(t *testing.T, b broker, stack *stacktest.Stack) {
	sub := b.Subscription(t, 2)
	b.Attend(t, sub.Group)
	takers := map[string]bool{}
	usesBoth := func() bool {
		at, err := b.HandBack(t.Context(), sub.Group, brokertest.Order(sub.Topic))
		takers[at.Broker] = err == nil
		return takers["broker-a"] && takers["broker-b"]
	}
	require.Eventually(t, usesBoth, patience, tick)

	stack.Freeze(stacktest.Broker)
	defer stack.Thaw(stacktest.Broker)
	time.Sleep(200 * time.Millisecond) // a sender trusts an answer for a moment
	sent := brokertest.Numbered(sub.Topic, 400)
	senders := []broker{b, b.reconnect(t)}
	var sends errgroup.Group
	sends.SetLimit(32)
	for i, m := range sent {
		sends.Go(func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			if i < len(sent)/2 {
				return senders[i%2].Send(ctx, m)
			}
			_, err := senders[i%2].HandBack(ctx, sub.Group, m)
			return err
		})
	}
	require.NoError(t, sends.Wait())

	stack.Thaw(stacktest.Broker)
	clear(takers)
	require.Eventually(t, usesBoth, patience, tick)
	in := b.collect(t, sub)
	in.awaitEach(t, sent)
	progress, err := b.Offsets(t.Context(), sub.Group, sub.Topic)
	require.NoError(t, err)
	for _, p := range progress {
		if p.Broker == "broker-a" {
			require.Zero(t, p.End, "the hanging master was sent a copy")
		}
	}
}

func hangMidway(t *testing.T, b broker, stack *stacktest.Stack) {
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	b = b.reconnect(t)
	const callers = 8
	var stored [callers]atomic.Int64
	var failed atomic.Int64
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer running.Wait()
	defer stop()
	for i := range callers {
		running.Go(func() {
			for ctx.Err() == nil {
				err := b.handBack(t, sub.Group, brokertest.Order(sub.Topic))
				if err == nil {
					stored[i].Add(1)
					continue
				}
				failed.Add(1)
				assert.ErrorIs(t, err, rocketmq.ErrMaybeStored)
				assert.ErrorContains(t, err, "stopped answering", "it must not wait for its deadline")
			}
		})
	}
	everyCallerGoesOn := func() {
		for i := range callers {
			before := stored[i].Load()
			require.Eventually(t, func() bool { return stored[i].Load() > before+4 }, patience, tick)
		}
	}
	everyCallerGoesOn()

	stack.Freeze(stacktest.Broker)
	defer stack.Thaw(stacktest.Broker)
	everyCallerGoesOn()
	require.LessOrEqual(t, failed.Load(), int64(callers))
}

// Java counts the queues of a broker that has only its slave. Of two members, the second then has all the healthy ones.
func splitBesideSlave(t *testing.T, b broker, stack *stacktest.Stack) {
	sub := b.Subscription(t, 2)
	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	stack.Kill(stacktest.Broker)
	defer stack.Resume(stacktest.Broker)
	b = b.reconnect(t)
	require.Eventually(t, func() bool {
		withMaster, _ := b.Admin.Placements(t.Context(), sub.Topic)
		all, _ := b.Admin.Queues(t.Context(), sub.Topic)
		return len(withMaster) == 1 && len(all) == 4
	}, patience, tick)

	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic})
	in := b.collect(t, sub)
	time.Sleep(3 * time.Second) // for both to settle on their shares
	sent := brokertest.Numbered(sub.Topic, 8)
	b.Publish(t, sent...)
	require.Eventually(t, func() bool {
		seen := ids(append(java.Deliveries(), in.all()...))
		return !slices.ContainsFunc(sent, func(m rocketmq.Message) bool { return !slices.Contains(seen, m.ID) })
	}, patience, tick)
}

func lostMaster(t *testing.T, b broker, stack *stacktest.Stack) {
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	sub := rocketmq.Subscription{Topic: stacktest.Name(t, "topic"), Group: stacktest.Name(t, "group"), FromFirst: true}
	onSecond := rocketmq.Placement{Broker: brokers[1], Readable: true, Writable: true, ReadQueues: 1, WriteQueues: 1}
	for _, topic := range []string{sub.Topic, rocketmq.RetryTopic(sub.Group)} {
		require.NoError(t, b.Admin.SetPlacement(t.Context(), topic, onSecond))
	}
	in := b.collect(t, sub)
	b.Publish(t, brokertest.Order(sub.Topic))
	in.await(t, 1)
	require.NoError(t, b.handBack(t, sub.Group, brokertest.Order(sub.Topic)))
	onBoth := b.Subscription(t, 1)
	b.Publish(t, brokertest.Numbered(onBoth.Topic, 2)...)
	const keyOnFirst, keyOnSecond = "b", "a" // Their hashes are 98 and 97.
	sendWithKey := func(key string) error {
		m := brokertest.Order(onBoth.Topic)
		m.Properties = map[string]string{rocketmq.ShardingKeyProperty: key}
		return b.Send(t.Context(), m)
	}
	require.NoError(t, sendWithKey(keyOnSecond))

	stack.Kill(stacktest.SecondBroker)
	require.Eventually(t, func() bool {
		_, err := b.Admin.Placements(t.Context(), sub.Topic)
		return errors.Is(err, rocketmq.ErrNoTopic)
	}, patience, tick)
	requireOutage(t, b.reconnect(t), sub)
	for range 2 { // with the old route, and after looking it up again
		requireOutage(t, b, sub)
	}
	require.ErrorIs(t, b.Send(t.Context(), brokertest.Order(sub.Topic)), rocketmq.ErrUnreachable)
	b.Publish(t, brokertest.Numbered(onBoth.Topic, 8)...)
	for range 3 { // Each failure has the route looked up again.
		require.ErrorIs(t, sendWithKey(keyOnSecond), rocketmq.ErrUnreachable, "a key must not move to the other master")
		require.NoError(t, sendWithKey(keyOnFirst))
	}
}

// sendsOnce is for a broker that stores each message but cannot say that it is safe.
func sendsOnce(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	producer := send.Producer{Sender: b.Sender, Timeout: patience, Keep: func(_ context.Context, _ reprise.Message, why string) error {
		return errors.New(why)
	}}
	for range 5 {
		_, err := producer.Send(t.Context(), brokertest.Order(sub.Topic))
		assert.NoError(t, err)
	}
	require.Len(t, b.collect(t, sub).await(t, 5), 5)
	b.AwaitLag(t, sub, 0)
	progress, err := b.Offsets(t.Context(), sub.Group, sub.Topic)
	require.NoError(t, err)
	require.EqualValues(t, 5, progress[0].End)
	require.NoError(t, b.handBack(t, sub.Group, brokertest.Order(sub.Topic)))
}
