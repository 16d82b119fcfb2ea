package bridge_test

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/bridge"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/test/kit/workertest"
	"github.com/reprise-mq/reprise/worker"
)

const tick = 50 * time.Millisecond

var orders = worker.Route{Name: "orders", Policy: reprise.Schedule(tick, tick)}

func TestMain(m *testing.M) { brokertest.Main(m) }

// app is an existing program's callback, and what it has been given.
type app struct {
	answer func(context.Context, *primitive.MessageExt) (consumer.ConsumeResult, error)
	mu     sync.Mutex
	seen   []rocketmq.Message
}

func (a *app) callback(ctx context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	a.mu.Lock()
	for _, ext := range batch {
		a.seen = append(a.seen, rocketmq.FromClient(ext))
	}
	a.mu.Unlock()
	return a.answer(ctx, batch[0])
}

func (a *app) calls() []rocketmq.Message {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.seen)
}

func succeed(context.Context, *primitive.MessageExt) (consumer.ConsumeResult, error) {
	return consumer.ConsumeSuccess, nil
}

func failOnce(_ context.Context, ext *primitive.MessageExt) (consumer.ConsumeResult, error) {
	if ext.ReconsumeTimes == 0 {
		return consumer.ConsumeRetryLater, errors.New("the bank is down")
	}
	return consumer.ConsumeSuccess, nil
}

// subscribe starts rocketmq-client-go's own push consumer.
func subscribe(t *testing.T, b brokertest.Broker, sub rocketmq.Subscription, callback bridge.Callback, options ...consumer.Option) {
	push, err := consumer.NewPushConsumer(append(options, consumer.WithNameServer(b.Cluster.NameServers), consumer.WithGroupName(sub.Group),
		consumer.WithInstance(stacktest.Name(t, "instance")), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))...)
	require.NoError(t, err)
	require.NoError(t, push.Subscribe(sub.Topic, consumer.MessageSelector{}, callback))
	require.NoError(t, push.Start())
	t.Cleanup(push.Suspend) // its Shutdown can crash the process
}

func wrap(t *testing.T, e *enginetest.Engine, a *app) (wrapped bridge.Callback, stop func()) {
	w := workertest.Open(t, e, rocketmq.Cluster{})
	wrapped, err := bridge.WrapClustering(t.Context(), w, orders, a.callback)
	require.NoError(t, err)
	return wrapped, e.Go(w.Run)
}

func TestEachFailureInABatchIsRetriedByTheSameCallback(t *testing.T) {
	t.Parallel()
	b, e := brokertest.Shared(t), enginetest.New(t)
	sub := b.Subscription(t, 1)
	sent := map[string]rocketmq.Message{}
	for _, tag := range []string{"sound", "flaky", "silent", "panics", "gives-up", "error-with-success"} {
		m := brokertest.Order(sub.Topic)
		m.Tag = tag
		sent[tag] = m
		b.Publish(t, m, m)
	}
	a := &app{answer: func(ctx context.Context, ext *primitive.MessageExt) (consumer.ConsumeResult, error) {
		switch ext.GetTags() {
		case "flaky":
			return failOnce(ctx, ext)
		case "silent":
			return consumer.ConsumeRetryLater, nil
		case "panics":
			panic("no such customer")
		case "gives-up":
			wishes, _ := primitive.GetConcurrentlyCtx(ctx)
			if ext.ReconsumeTimes > 0 {
				wishes.DelayLevelWhenNextConsume = -1
			}
			return consumer.ConsumeRetryLater, errors.New("no such account")
		case "error-with-success":
			return consumer.ConsumeSuccess, reprise.Permanent(errors.New("not JSON"))
		}
		return consumer.ConsumeSuccess, nil
	}}
	wrapped, _ := wrap(t, e, a)
	subscribe(t, b, sub, wrapped, consumer.WithConsumeMessageBatchMaxSize(8))

	enginetest.Await(e, strings.Join([]string{
		"error-with-success permanent 1 not JSON",
		"gives-up permanent 2 no such account",
		"panics exhausted 3 panic: no such customer",
		"silent exhausted 3 the callback asked for a retry and gave no error",
	}, "\n"), `select coalesce(string_agg(concat_ws(' ', tag, reason, attempts, cause), e'\n' order by tag), '') from seen.dead_letters`)
	enginetest.Await(e, 2, `select count(done_at) from seen.dedupe`)
	b.AwaitLag(t, sub, 0)
	calls := map[string]int{}
	for _, m := range a.calls() {
		require.Equal(t, sent[m.Tag], brokertest.Content(m))
		require.Equal(t, calls[m.Tag], m.Deliveries)
		calls[m.Tag]++
	}
	require.Equal(t, map[string]int{"sound": 1, "flaky": 2, "silent": 3, "panics": 3, "gives-up": 2, "error-with-success": 1}, calls)
}

func TestWrappedCallbackGetsEveryMemberOfAJavaBatchAndPlainBodies(t *testing.T) {
	t.Parallel()
	b, e := brokertest.Shared(t), enginetest.New(t)
	sub := b.Subscription(t, 1)
	twin, large := brokertest.Order(sub.Topic), brokertest.Order(sub.Topic)
	large.Body = bytes.Repeat([]byte("paid "), 10_000)
	b.Java.Send(t, javatest.ProducerConfig{Batch: true}, twin, twin, twin)
	large.ID = b.Java.Send(t, javatest.ProducerConfig{Compression: "ZSTD"}, large)[0]
	// A second copy of a message that was sent alone is a duplicate.
	b.Publish(t, large)
	a := &app{answer: succeed}
	wrapped, _ := wrap(t, e, a)
	subscribe(t, b, sub, wrapped, consumer.WithConsumerOrder(true))

	b.AwaitLag(t, sub, 0)
	calls := a.calls()
	require.Equal(t, 4, len(calls))
	require.Equal(t, large, brokertest.Content(calls[3]))
}

func TestBroadcastFailureIsRetriedOnItsOwnInstanceAfterARestart(t *testing.T) {
	t.Parallel()
	b, e := brokertest.Shared(t), enginetest.New(t)
	sub := b.Subscription(t, 1)
	b.Publish(t, brokertest.Order(sub.Topic))
	start := func(instance string, a *app) (wrapped bridge.Callback, w *worker.Worker) {
		w = workertest.Open(t, e, rocketmq.Cluster{})
		wrapped, err := bridge.WrapBroadcast(t.Context(), w, orders, instance, a.callback)
		require.NoError(t, err)
		return wrapped, w
	}
	sound, failing, restarted := &app{answer: succeed}, &app{answer: failOnce}, &app{answer: failOnce}
	wrapped, w := start("host-a", sound)
	e.Go(w.Run)
	subscribe(t, b, sub, wrapped, consumer.WithConsumerModel(consumer.BroadCasting))
	enginetest.Await(e, 1, `select count(done_at) from seen.dedupe`)
	wrapped, _ = start("host-b", failing)
	subscribe(t, b, sub, wrapped, consumer.WithConsumerModel(consumer.BroadCasting))
	enginetest.Await(e, "orders@host-b", `select route from seen.backlog where cohort is not null`)

	_, w = start("host-b", restarted)
	e.Go(w.Run)
	enginetest.Await(e, "1 failed, 2 succeeded", workertest.Attempts)
	for _, a := range []*app{sound, failing, restarted} {
		require.Len(t, a.calls(), 1)
	}
}

// refuseConnections cuts off one database, and leaves the server to the other tests.
func refuseConnections(t *testing.T, e *enginetest.Engine) (restore func()) {
	address, err := url.Parse(e.Options.DatabaseURL)
	require.NoError(t, err)
	name := strings.TrimPrefix(address.Path, "/")
	admin, err := pgx.Connect(t.Context(), stacktest.Shared(t).DatabaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = admin.Close(context.Background()) })
	execute := func(sql string, args ...any) {
		_, err := admin.Exec(t.Context(), sql, args...)
		require.NoError(t, err)
	}
	execute(`alter database ` + name + ` allow_connections false`)
	execute(`select pg_terminate_backend(pid, 10000) from pg_stat_activity where datname = $1`, name)
	return func() { execute(`alter database ` + name + ` allow_connections true`) }
}

func TestWrappedCallbackHoldsItsMessagesWhileItCannotStoreThem(t *testing.T) {
	t.Parallel()
	e := enginetest.New(t)
	a := &app{answer: failOnce}
	wrapped, stop := wrap(t, e, a)
	answers := make(chan consumer.ConsumeResult, 1)
	// call returns once the callback has been holding the message for a second.
	call := func() {
		ext := rocketmq.ToClient(brokertest.Order("orders"))
		go func() {
			result, _ := wrapped(context.Background(), ext)
			answers <- result
		}()
		stamps := map[string]bool{}
		require.Eventually(t, func() bool {
			stamps[ext.GetProperty(primitive.PropertyConsumeStartTime)] = true
			return len(stamps) > 3
		}, enginetest.Patience, tick, "the client would take the message for expired")
		require.Empty(t, answers)
	}

	restore := refuseConnections(t, e)
	call()
	restore()
	require.Equal(t, consumer.ConsumeSuccess, <-answers)
	enginetest.Await(e, "1 failed, 2 succeeded", workertest.Attempts)

	stop()
	call()
	require.Len(t, a.calls(), 2)
}

func TestAnOrderlyConsumerKeepsItsQueuesOrderThroughARetry(t *testing.T) {
	t.Parallel()
	b, e := brokertest.Shared(t), enginetest.New(t)
	sub := b.Subscription(t, 1)
	want := []string{"message 0"}
	for _, m := range brokertest.Numbered(sub.Topic, 20) {
		b.Publish(t, m)
		want = append(want, string(m.Body))
	}
	a := &app{answer: func(ctx context.Context, ext *primitive.MessageExt) (consumer.ConsumeResult, error) {
		if string(ext.Body) == want[0] {
			return failOnce(ctx, ext)
		}
		return succeed(ctx, ext)
	}}
	wrapped, _ := wrap(t, e, a)
	subscribe(t, b, sub, wrapped, consumer.WithConsumerOrder(true))
	require.Eventually(t, func() bool { return len(a.calls()) >= len(want) }, enginetest.Patience, tick)
	var got []string
	for _, m := range a.calls() {
		got = append(got, string(m.Body))
	}
	require.Equal(t, want, got)
}
