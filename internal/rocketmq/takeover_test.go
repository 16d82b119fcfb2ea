package rocketmq_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
)

func groupOfTwoTopics(t *testing.T, b broker) {
	orders, refunds := b.Subscription(t, 2), b.Subscription(t, 2)
	both := javatest.ConsumerConfig{Group: orders.Group, Topic: orders.Topic, OtherTopic: refunds.Topic}
	java := b.Java.StartConsumer(t, both)
	for _, err := range []error{b.Admin.CheckSubscription(t.Context(), orders), b.refusal(t, orders)} {
		require.ErrorIs(t, err, rocketmq.ErrInvalid)
		require.ErrorContains(t, err, refunds.Topic)
		require.ErrorContains(t, err, "a group of its own")
	}
	sent := slices.Concat(brokertest.Numbered(orders.Topic, 4), brokertest.Numbered(refunds.Topic, 4))
	b.Publish(t, sent...)
	require.ElementsMatch(t, ids(sent), ids(java.Await(8)))
}

func TestGroupIsSharedOnlyUnderTheSameFilter(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 2)
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Tags: "paid || refunded"})
	sub.Tags = "paid"
	require.ErrorContains(t, b.refusal(t, sub), "refunded")

	sub.Tags = "refunded||paid"
	in := b.collect(t, sub)
	require.Eventually(t, func() bool {
		return b.Send(t.Context(), brokertest.Order(sub.Topic)) == nil && len(in.all()) > 0
	}, patience, tick)
}

func TestOtherTopicsRetriesWaitForTheirConsumer(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	orders, refunds := b.Subscription(t, 2), b.Subscription(t, 2)
	leave := b.Attend(t, orders.Group)
	ours, theirs := brokertest.Numbered(orders.Topic, 10), brokertest.Numbered(refunds.Topic, 10)
	for i := range ours {
		require.NoError(t, b.handBack(t, orders.Group, theirs[i]))
		require.NoError(t, b.handBack(t, orders.Group, ours[i]))
	}
	leave()
	in := b.collect(t, orders)
	in.awaitEach(t, ours)
	require.ElementsMatch(t, ids(ours), ids(in.all()))

	// The old consumer comes back. Reprise makes way, or it would hold a share of both topics' queues.
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: orders.Group, Topic: orders.Topic, OtherTopic: refunds.Topic})
	theirs = append(theirs, brokertest.Numbered(refunds.Topic, 4)...)
	b.Publish(t, theirs[10:]...)
	require.Eventually(t, func() bool {
		seen := ids(java.Deliveries())
		return !slices.ContainsFunc(theirs, func(m rocketmq.Message) bool { return !slices.Contains(seen, m.ID) })
	}, patience, tick)
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	const groupMembers = 38
	request := remoting.Command{Code: groupMembers, Fields: remoting.Fields{"consumerGroup": orders.Group}}
	members := b.OperateOn(t, brokers[0].Addr, request)
	require.False(t, bytes.Contains(members.Body, []byte("@reprise-")), "%s", members.Body)

	java.Stop()
	newer := brokertest.Numbered(orders.Topic, 4)
	b.Publish(t, newer...)
	in.awaitEach(t, newer)
}

func TestTwoRoutesInOneGroupEachGetTheirOwnRetries(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	orders, refunds := b.Subscription(t, 1), b.Subscription(t, 1)
	refunds.Group = orders.Group
	b.Attend(t, orders.Group)
	forOrders, forRefunds := brokertest.Numbered(orders.Topic, 3), brokertest.Numbered(refunds.Topic, 3)
	for i := range forOrders {
		require.NoError(t, b.handBack(t, orders.Group, forOrders[i]))
		require.NoError(t, b.handBack(t, orders.Group, forRefunds[i]))
	}
	ordersInbox, refundsInbox := b.collect(t, orders), b.collect(t, refunds)
	b.AwaitLag(t, rocketmq.Subscription{Topic: rocketmq.RetryTopic(orders.Group), Group: orders.Group}, 0)
	require.ElementsMatch(t, ids(forOrders), ids(ordersInbox.all()))
	require.ElementsMatch(t, ids(forRefunds), ids(refundsInbox.all()))
}
