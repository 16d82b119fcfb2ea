package bridge_test

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/bridge"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/workertest"
)

func TestWrapClusteringRefusesABroadcastConsumer(t *testing.T) {
	t.Parallel()
	b, a := brokertest.Shared(t), &app{answer: succeed}
	w := workertest.Open(t, enginetest.New(t), rocketmq.Cluster{})
	wrapped, err := bridge.WrapClustering(t.Context(), w, orders, a.callback)
	require.NoError(t, err)
	sub := b.Subscription(t, 1)
	b.Publish(t, brokertest.Order(sub.Topic))
	subscribe(t, b, sub, wrapped, consumer.WithConsumerModel(consumer.BroadCasting))

	ctx, cancel := context.WithTimeout(t.Context(), enginetest.Patience)
	defer cancel()
	require.ErrorContains(t, w.Run(ctx), "use WrapBroadcast")
	require.Empty(t, a.calls())
}
