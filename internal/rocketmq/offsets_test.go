package rocketmq_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func fromLast(t *testing.T, b broker) {
	sub := b.Subscription(t, 4)
	sub.FromFirst = false
	b.Publish(t, brokertest.Numbered(sub.Topic, 200)...)
	var in inbox
	stopOne, stopOther := b.consume(t, sub, in.handle), b.consume(t, sub, in.handle)
	b.AwaitLag(t, sub, 0)
	require.Empty(t, ids(in.all()))
	newer := brokertest.Numbered(sub.Topic, 8)
	b.Publish(t, newer...)
	in.awaitEach(t, newer)
	b.AwaitLag(t, sub, 0)
	stopOne()
	stopOther()
	require.Subset(t, ids(newer), ids(in.all()))

	// Queues are added and filled while nothing runs.
	placements, err := b.Admin.Placements(t.Context(), sub.Topic)
	require.NoError(t, err)
	placements[0].ReadQueues, placements[0].WriteQueues = 8, 8
	require.NoError(t, b.Admin.SetPlacement(t.Context(), sub.Topic, placements[0]))
	later := brokertest.Numbered(sub.Topic, 16)
	b.reconnect(t).Publish(t, later...)
	b.collect(t, sub).awaitEach(t, later)
}

// A 4.x broker gives the offset 0 both for this group and for a new one.
func fromLastOfEmptyTopic(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	sub.FromFirst = false
	first := b.collect(t, sub)
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	const allOffsets = 43
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Contains(c, string(b.OperateOn(t, brokers[0].Addr, remoting.Command{Code: allOffsets}).Body), sub.Topic+"@"+sub.Group)
	}, patience, 10*tick)
	first.stop()

	missed := brokertest.Numbered(sub.Topic, 5)
	b.Publish(t, missed...)
	b.collect(t, sub).awaitEach(t, missed)
}

// resetOffsets does what mqadmin resetOffsetByTime does. The time -1 is the end.
func (b broker) resetOffsets(t *testing.T, sub rocketmq.Subscription, millis int64) {
	t.Helper()
	const resetOffset = 222
	b.Operate(t, remoting.Command{Code: resetOffset, Fields: remoting.Fields{
		"topic": sub.Topic, "group": sub.Group, "timestamp": strconv.FormatInt(millis, 10), "isForce": "true",
	}})
}

func resetPastBacklog(t *testing.T, b broker) {
	// The handler holds all of the small backlog, and the large one also keeps the readers waiting for room.
	for size, held := range map[int]int64{100: 100, 3000: 2400} {
		sub := b.Subscription(t, 2)
		warmUp := brokertest.Numbered(sub.Topic, 2)
		var in inbox
		var holding atomic.Int64
		stop := b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
			if batch[0].Tag != "backlog" {
				return in.handle(ctx, batch)
			}
			holding.Add(int64(len(batch)))
			defer holding.Add(-int64(len(batch)))
			<-ctx.Done()
			return ctx.Err()
		})
		b.Publish(t, warmUp...)
		b.AwaitLag(t, sub, 0)
		in.awaitEach(t, warmUp)
		backlog := brokertest.Numbered(sub.Topic, size)
		for i := range backlog {
			backlog[i].Tag = "backlog"
		}
		b.Publish(t, backlog...)
		b.AwaitLag(t, sub, int64(size))
		require.Eventually(t, func() bool { return holding.Load() >= held }, patience, tick)

		b.resetOffsets(t, sub, -1)
		require.Eventually(t, func() bool { return holding.Load() == 0 }, patience, tick, "deliveries go on")
		b.AwaitLag(t, sub, 0)
		newer := brokertest.Numbered(sub.Topic, 4)
		b.Publish(t, newer...)
		in.awaitEach(t, newer)
		require.Zero(t, holding.Load())
		stop()
		b.AwaitLag(t, sub, 0)
	}
}

func resetToStart(t *testing.T, b broker) {
	sub := b.Subscription(t, 2)
	sent := brokertest.Numbered(sub.Topic, 10)
	b.Publish(t, sent...)
	in := b.collect(t, sub)
	in.await(t, 10)
	b.AwaitLag(t, sub, 0)

	b.resetOffsets(t, sub, 1)
	require.ElementsMatch(t, ids(sent), ids(in.await(t, 20)[10:]))
	b.AwaitLag(t, sub, 0)
}
