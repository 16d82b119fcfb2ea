package rocketmq_test

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
)

func delivery(topic string) *target.Delivery {
	return &target.Delivery{Message: &reprise.Message{ID: rocketmq.NewID(), Topic: topic, Body: []byte("order")}}
}

func handBackPosition(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	retries := rocketmq.RetryTopic(sub.Group)
	for offset := range int64(2) {
		at, err := b.HandBack(t.Context(), sub.Group, brokertest.Order(sub.Topic))
		require.NoError(t, err)
		require.Equal(t, rocketmq.Position{Broker: "broker-a", Topic: retries, Offset: offset}, at.Position)
		require.Equal(t, 16, at.RetriesLeft)
	}

	err := target.NewGroup(b.Sender, sub.Group).Deliver(t.Context(), delivery(sub.Topic))
	require.ErrorIs(t, err, target.ErrHandedBack)
	require.Equal(t, &target.HandedBackAt{Group: sub.Group, Broker: "broker-a", Topic: retries, Offset: 2, RetriesLeft: 16}, err)
}

func handBackToOrderly(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Orderly: true, MaxReconsumeTimes: 2})
	dlq := b.deadLetters(t, sub.Group)
	sent := brokertest.Order(sub.Topic)
	sent.Deliveries = 5
	for range 3 {
		at, err := b.HandBack(t.Context(), sub.Group, sent)
		require.NoError(t, err)
		require.EqualValues(t, rocketmq.NotYetQueued, at.Offset)
	}
	for _, seen := range java.Await(3) {
		brokertest.RequireSaw(t, sent, seen)
		require.Equal(t, sent.Deliveries, seen.Deliveries)
	}

	java.SetFailing(true)
	failing := brokertest.Order(sub.Topic)
	failing.Deliveries = 5
	require.NoError(t, b.handBack(t, sub.Group, failing))
	dead := dlq.await(t, 1)
	require.Len(t, dead, 1, "only the failure is a dead letter")
	require.Equal(t, brokertest.Content(failing), brokertest.Content(dead[0]))
	require.False(t, dead[0].Bounced(failing.Deliveries))
	require.Len(t, java.Deliveries(), 4)
}

func TestHandBackReachesARunningOrderlyGoConsumer(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	push, err := consumer.NewPushConsumer(consumer.WithNameServer(b.Cluster.NameServers), consumer.WithGroupName(sub.Group),
		consumer.WithInstance(sub.Group), consumer.WithConsumerOrder(true), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	require.NoError(t, err)
	var seen inbox
	record := func(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		return consumer.ConsumeSuccess, seen.handle(ctx, []rocketmq.Message{rocketmq.FromClient(batch[0])})
	}
	require.NoError(t, push.Subscribe(sub.Topic, consumer.MessageSelector{}, record))
	b.Publish(t, brokertest.Order(sub.Topic))
	require.NoError(t, push.Start())
	t.Cleanup(push.Suspend) // its Shutdown can crash the process
	seen.await(t, 1)

	sent := brokertest.Order(sub.Topic)
	require.NoError(t, b.handBack(t, sub.Group, sent))
	require.Equal(t, brokertest.Content(sent), brokertest.Content(seen.await(t, 2)[1]))
}

// The broker keeps the queue locks of an orderly consumer that crashed, and the one that is left does not say so.
func TestHandBackAfterABounceIsRelayed(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	b.LockQueue(t, sub)

	sent := brokertest.Order(sub.Topic)
	sent.Deliveries = 5
	err := b.handBack(t, sub.Group, sent)
	require.ErrorContains(t, err, "orderly")
	require.NotErrorIs(t, err, rocketmq.ErrCannotHandBack)
	require.True(t, b.deadLetters(t, sub.Group).await(t, 1)[0].Bounced(sent.Deliveries))

	require.NoError(t, b.handBack(t, sub.Group, sent))
	require.Equal(t, brokertest.Content(sent), brokertest.Content(b.collect(t, sub).await(t, 1)[0]))
}
