package rocketmq_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// The steps take turns with one broker, because starting one costs more than they do.
func TestStrictAndFailingCluster(t *testing.T) {
	t.Parallel()
	b, stack := privateBroker(t, "5", "--second-namesrv")
	sub := b.Subscription(t, 2)
	in := b.collect(t, sub)
	flows := func(t *testing.T, b broker) {
		t.Helper()
		sent := brokertest.Numbered(sub.Topic, 4)
		for _, m := range sent {
			require.Eventually(t, func() bool { return b.Send(t.Context(), m) == nil }, patience, tick)
		}
		in.awaitEach(t, sent)
	}

	t.Run("wrong credentials are refused at once", func(t *testing.T) { wrongCredentials(t, b) })

	t.Run("a hand-back is signed", func(t *testing.T) {
		flows(t, b)
		require.Eventually(t, func() bool {
			exists, _ := b.Admin.TopicExists(t.Context(), "%RETRY%"+sub.Group)
			return exists
		}, patience, tick)
		back := brokertest.Order(sub.Topic)
		require.NoError(t, b.handBack(t, sub.Group, back))
		in.awaitEach(t, []rocketmq.Message{back})
	})

	t.Run("what the broker has turned off is named at the start", func(t *testing.T) {
		b.configure(t, "enablePropertyFilter=false", "autoCreateSubscriptionGroup=false", "autoCreateTopicEnable=false")
		err := b.refusal(t, rocketmq.Subscription{Topic: sub.Topic, Group: sub.Group, SQL: "amount > 1"})
		require.ErrorIs(t, err, rocketmq.ErrInvalid)
		require.ErrorContains(t, err, "enablePropertyFilter=true")
		err = b.refusal(t, rocketmq.Subscription{Topic: sub.Topic, Group: "unknown"})
		require.ErrorIs(t, err, rocketmq.ErrNoGroup)
		require.ErrorContains(t, err, "mqadmin updateSubGroup")
		require.ErrorIs(t, b.Send(t.Context(), brokertest.Order("unknown")), rocketmq.ErrNoTopic)
	})

	t.Run("a message that is slow to reach the disk is sent once", func(t *testing.T) {
		b.configure(t, "syncFlushTimeout=0")
		defer b.configure(t, "syncFlushTimeout=10000")
		sendsOnce(t, b)
	})

	t.Run("a send to a frozen broker ends at its deadline", func(t *testing.T) {
		stack.Freeze(stacktest.Broker)
		huge := brokertest.Order(sub.Topic)
		huge.Body = noise(4 << 20)
		for range 4 { // enough to fill the socket's buffers
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			err := b.Send(ctx, huge)
			cancel()
			require.ErrorIs(t, err, rocketmq.ErrUnreachable)
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		stack.Thaw(stacktest.Broker)
		flows(t, b)
	})

	t.Run("one name server is enough", func(t *testing.T) {
		stack.Freeze(stacktest.NameServer)
		flows(t, broker{brokertest.Connect(t, "5", b.Cluster)})
		require.ErrorIs(t, b.handBack(t, "unknown", brokertest.Order(sub.Topic)), rocketmq.ErrNoGroup)
		stack.Kill(stacktest.NameServer)
		flows(t, broker{brokertest.Connect(t, "5", b.Cluster)})
	})

	t.Run("a killed broker is an outage, and work resumes after it", func(t *testing.T) {
		require.NoError(t, b.Admin.CreateGroup(t.Context(), "late"))
		stack.Kill(stacktest.Broker)
		require.ErrorIs(t, b.Send(t.Context(), brokertest.Order(sub.Topic)), rocketmq.ErrUnreachable)
		require.Eventually(t, func() bool {
			_, err := b.Admin.Brokers(t.Context())
			return errors.Is(err, rocketmq.ErrUnreachable)
		}, patience, tick)
		require.ErrorIs(t, broker{brokertest.Connect(t, "5", b.Cluster)}.handBack(t, sub.Group, brokertest.Order(sub.Topic)), rocketmq.ErrUnreachable,
			"the group's route is gone, but not the group")
		late := b.collect(t, rocketmq.Subscription{Topic: sub.Topic, Group: "late", FromFirst: true})

		stack.Resume(stacktest.Broker)
		resumed := time.Now()
		flows(t, b)
		t.Logf("messages flowed %s after the broker was ready", time.Since(resumed))
		late.await(t, 1)
	})
}
