package rocketmq_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

var errStoreDown = errors.New("the store is down")

func TestFailedBatchIsRetriedInPlace(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	sent := brokertest.Order(sub.Topic)
	b.Publish(t, sent)
	var tries inbox
	b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
		if err := tries.handle(ctx, batch); len(tries.all()) > 3 {
			return err
		}
		return errStoreDown
	})

	tries.await(t, 4)
	b.AwaitLag(t, sub, 0)
	require.Len(t, tries.all(), 4)
	for _, m := range tries.all() {
		require.Equal(t, sent, brokertest.Content(m))
		require.Zero(t, m.Deliveries)
		require.WithinDuration(t, time.Now(), m.BornAt, time.Hour)
	}
}

func TestOffsetNeverPassesAnUnhandledMessage(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	var handled inbox
	stuck := brokertest.Order(sub.Topic)
	var refusals atomic.Int32
	stop := b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
		if slices.Contains(ids(batch), stuck.ID) {
			refusals.Add(1)
			return errStoreDown
		}
		return handled.handle(ctx, batch)
	})
	b.Publish(t, brokertest.Numbered(sub.Topic, 10)...)
	handled.await(t, 10)
	b.Publish(t, stuck)
	require.Eventually(t, func() bool { return refusals.Load() > 0 }, patience, tick)
	b.Publish(t, brokertest.Numbered(sub.Topic, 100)...)
	handled.await(t, 110)
	stop()

	progress, err := b.Offsets(t.Context(), sub.Group, sub.Topic)
	require.NoError(t, err)
	require.EqualValues(t, 10, progress[0].Committed)
	next := b.collect(t, sub)
	next.awaitEach(t, []rocketmq.Message{stuck})
	b.AwaitLag(t, sub, 0)
	require.Len(t, next.all(), 101)
}

func TestShutdownWaitsForHandlersAndCommits(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	b.Publish(t, brokertest.Numbered(sub.Topic, 600)...)
	var inFlight inbox
	stop := b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
		err := inFlight.handle(ctx, batch)
		<-ctx.Done()
		return err
	})
	inFlight.await(t, 600) // all at once, from one queue

	stop()
	lag, err := b.Admin.Lag(t.Context(), sub.Group, sub.Topic)
	require.NoError(t, err)
	require.Zero(t, lag)
}

func TestRebalancesLoseNothing(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 4)
	var offered inbox
	b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
		return errors.Join(offered.handle(ctx, batch), errStoreDown)
	})
	first := brokertest.Numbered(sub.Topic, 40)
	b.Publish(t, first...)
	offered.awaitEach(t, first)

	// The newcomer gets two of the four queues, with all that the failing member held in them.
	second := b.collect(t, sub)
	second.await(t, 20)
	b.AwaitLag(t, sub, 20)
	require.Len(t, second.all(), 20)
}

func TestMembersComeAndGoUnderLoad(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 4)
	var handled inbox
	b.consume(t, sub, handled.handle)
	var sent []rocketmq.Message
	for range 10 {
		stop := b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(tick):
				return handled.handle(ctx, batch)
			}
		})
		round := brokertest.Numbered(sub.Topic, 200)
		b.Publish(t, round...)
		sent = append(sent, round...)
		stop()
	}
	handled.awaitEach(t, sent)
	b.AwaitLag(t, sub, 0)
}

func TestOneGroupReadsTwoTopicsInFull(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	orders, refunds := b.Subscription(t, 4), b.Subscription(t, 4)
	refunds.Group = orders.Group
	inboxes := map[string]*inbox{orders.Topic: b.collect(t, orders), refunds.Topic: b.collect(t, refunds)}
	for range 2 {
		for topic, in := range inboxes {
			sent := brokertest.Numbered(topic, 8)
			b.Publish(t, sent...)
			in.awaitEach(t, sent)
		}
	}
}

func TestTopicIsPickedUpWhenItAppears(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	_, port, err := net.SplitHostPort(b.Cluster.NameServers[0])
	require.NoError(t, err)
	b.Cluster.NameServers = []string{"localhost:" + port}
	sub := rocketmq.Subscription{Topic: stacktest.Name(t, "later"), Group: stacktest.Name(t, "group")}
	in := b.collect(t, sub)
	require.Never(t, func() bool {
		exists, _ := b.Admin.TopicExists(t.Context(), sub.Topic)
		return exists
	}, 1500*time.Millisecond, 10*tick, "waiting must not create the topic")

	sent := brokertest.Numbered(sub.Topic, 8)
	b.Publish(t, sent...)
	in.awaitEach(t, sent)
}

func TestRetriesLeftByAnEarlierConsumerAreRead(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	sub := b.Subscription(t, 1)
	b.Attend(t, sub.Group)
	left := brokertest.Order(sub.Topic)
	left.Deliveries = 3
	require.NoError(t, b.handBack(t, sub.Group, left))

	got := b.collect(t, sub).await(t, 1)[0]
	require.Equal(t, brokertest.Content(left), brokertest.Content(got))
	require.Equal(t, 3, got.Deliveries)
}

func TestBroadcastInstancesEachKeepTheirPlace(t *testing.T) {
	t.Parallel()
	b := sharedBroker(t)
	east := b.Subscription(t, 2)
	east.Broadcast, east.Instance = true, "cache.east"
	west := east
	west.Instance = "cache.west"
	eastInbox, westInbox := b.collect(t, east), b.collect(t, west)
	before, during := brokertest.Numbered(east.Topic, 4), brokertest.Numbered(east.Topic, 4)
	b.Publish(t, before...)
	eastInbox.awaitEach(t, before)
	westInbox.awaitEach(t, before)

	eastInbox.stop()
	b.Publish(t, during...)
	westInbox.awaitEach(t, during)
	require.ElementsMatch(t, ids(during), ids(b.collect(t, east).await(t, 4)))
}

// It measures the heap, so it runs alone.
func TestMemoryIsBoundedWhileTheHandlerIsStuck(t *testing.T) {
	b := sharedBroker(t)
	sub := b.Subscription(t, 32)
	const count = 40
	large, compressible := noise(4<<20), make([]byte, 12<<20)
	for i, m := range brokertest.Numbered(sub.Topic, count) {
		if m.Body = large; i%4 == 0 {
			m.Body = compressible
		}
		b.Publish(t, m)
	}
	heap := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	baseline := heap()

	release := make(chan struct{})
	var seen atomic.Int64
	b.consume(t, sub, func(ctx context.Context, batch []rocketmq.Message) error {
		seen.Add(int64(len(batch)))
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	require.Eventually(t, func() bool { return seen.Load() >= 3 }, patience, tick)
	time.Sleep(2 * time.Second) // time for an unbounded consumer to take all 240 MiB
	grown := heap() - baseline
	t.Logf("the heap grew by %d MiB", grown>>20)
	require.Less(t, grown, int64(90<<20))

	close(release)
	b.AwaitLag(t, sub, 0)
	require.EqualValues(t, count, seen.Load())
}
