package bridge_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/bridge"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/test/kit/workertest"
	"github.com/reprise-mq/reprise/worker"
)

func TestSendsOutlastABrokerOutage(t *testing.T) {
	t.Parallel()
	b, stack := brokertest.Private(t, "5")
	e, ctx := enginetest.New(t), t.Context()
	sub := b.Subscription(t, 1)
	w := workertest.Open(t, e, b.Cluster)

	_, err := bridge.NewProducer(ctx, w, bridge.ProducerConfig{Route: bridge.ServiceRoute})
	require.ErrorContains(t, err, "reprise serve")
	e.Add(send.Spec(send.ServiceRoute, ""), target.NewTopic(b.Sender, ""))
	e.Start(engine.WorkerOptions{})
	viaService, err := bridge.NewProducer(ctx, w, bridge.ProducerConfig{Route: bridge.ServiceRoute})
	require.NoError(t, err)
	own, err := bridge.NewProducer(ctx, w, bridge.ProducerConfig{Route: "shop-sends", Timeout: 300 * time.Millisecond})
	require.NoError(t, err)
	var (
		mu      sync.Mutex
		handled []reprise.Message
	)
	require.NoError(t, w.Handle(ctx, worker.Route{Name: "orders", Consume: &worker.Subscription{Topic: sub.Topic, Group: sub.Group}},
		func(_ context.Context, m *reprise.Message) error {
			mu.Lock()
			defer mu.Unlock()
			handled = append(handled, *m)
			return nil
		}))
	e.Go(w.Run)

	var ids []string
	publish := func(ctx context.Context, p *bridge.Producer) bridge.Receipt {
		m := primitive.NewMessage(sub.Topic, []byte("pay")).WithTag("paid").WithKeys([]string{"order-1"})
		m.WithProperty("biz_type", "payment")
		receipt, err := p.Send(ctx, m)
		require.NoError(t, err)
		ids = append(ids, receipt.ID)
		return receipt
	}
	settle := func() {
		enginetest.Await(e, 0, `select count(*) from seen.backlog`)
		b.AwaitLag(t, sub, 0)
	}
	require.NoError(t, publish(ctx, viaService).Deferred)

	// What no retry would change is the caller's to handle.
	_, err = viaService.Send(ctx, primitive.NewMessage("%RETRY%nobody", []byte("pay"))) // one that the broker does not create on demand
	require.ErrorIs(t, err, rocketmq.ErrNoTopic)
	_, err = viaService.Send(ctx, primitive.NewMessage(sub.Topic, nil))
	require.ErrorIs(t, err, rocketmq.ErrInvalid)
	require.Zero(t, enginetest.Value[int](e, `select count(*) from reprise.messages`))

	// A frozen broker stores each try once it thaws, after the producer has stopped listening.
	publish(ctx, own)
	stack.Freeze(stacktest.Broker)
	require.ErrorIs(t, publish(ctx, own).Deferred, rocketmq.ErrMaybeStored)
	stack.Thaw(stacktest.Broker)
	settle()
	stored, err := b.Offsets(ctx, sub.Group, sub.Topic)
	require.NoError(t, err)
	require.Greater(t, stored[0].End, int64(len(ids)), "no acknowledgement was lost")

	stack.Kill(stacktest.Broker)
	hurried, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	require.Error(t, publish(hurried, own).Deferred)
	require.ErrorIs(t, publish(ctx, viaService).Deferred, rocketmq.ErrUnreachable)
	stack.Resume(stacktest.Broker)
	settle()

	mu.Lock()
	defer mu.Unlock()
	var got []string
	for _, m := range handled {
		got = append(got, m.ID)
		require.Equal(t, []any{"paid", []string{"order-1"}, map[string]string{"biz_type": "payment"}, "pay"}, []any{m.Tag, m.Keys, m.Properties, string(m.Body)})
	}
	require.ElementsMatch(t, ids, got)
}
