package brokertest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// Attend creates a group, and keeps a consumer connected that reads nothing, so that hand-backs are sent and stay
// unread. Its ID is that of a Reprise consumer of some other topic, so Reprise's own consumers give it no queues.
// It leaves when leave is called or the test ends.
func (b Broker) Attend(t testing.TB, group string) (leave func()) {
	t.Helper()
	require.NoError(t, b.Admin.CreateGroup(t.Context(), group))
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	const (
		heartbeat, unregister = 34, 35
		id                    = "idle@reprise-00000000-0"
	)
	wire := b.wire()
	tell := func(ctx context.Context, request remoting.Command) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		for _, broker := range brokers {
			if _, failed := wire.Call(ctx, broker.Addr, request); failed != nil {
				err = failed
			}
		}
		return err
	}
	present := remoting.Command{Code: heartbeat, Body: fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{
		"groupName":%q,"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",
		"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET","subscriptionDataSet":[{"topic":%q,"subString":"*"}]}]}`,
		id, group, rocketmq.RetryTopic(group))}
	require.NoError(t, tell(t.Context(), present))

	ctx, cancel := context.WithCancel(t.Context())
	var beating sync.WaitGroup
	beating.Go(func() {
		for periodic.Sleep(ctx, 5*time.Second) {
			_ = tell(ctx, present) // The test may have stopped a broker.
		}
	})
	t.Cleanup(func() {
		cancel()
		beating.Wait()
		wire.Close()
	})
	return func() {
		cancel()
		beating.Wait()
		absent := remoting.Command{Code: unregister, Fields: remoting.Fields{"clientID": id, "consumerGroup": group}}
		require.NoError(t, tell(t.Context(), absent))
	}
}
