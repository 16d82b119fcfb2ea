package brokertest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// Operate makes a request that only mqadmin or another client would, of the first broker.
func (b Broker) Operate(t *testing.T, request remoting.Command) {
	t.Helper()
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	b.OperateOn(t, brokers[0].Addr, request)
}

// OperateOn is Operate for the broker or name server at addr. It returns the answer.
func (b Broker) OperateOn(t *testing.T, addr string, request remoting.Command) remoting.Command {
	t.Helper()
	wire := remoting.NewClient(remoting.Options{AccessKey: b.Cluster.AccessKey, SecretKey: b.Cluster.SecretKey,
		TLS: b.Cluster.TLS})
	defer wire.Close()
	response, err := wire.Call(t.Context(), addr, request)
	require.NoError(t, err)
	require.Zero(t, response.Code, response.Remark)
	return response
}

// LockQueue leaves behind what an orderly consumer's crash does: the group's lock on the topic's first queue.
func (b Broker) LockQueue(t *testing.T, sub rocketmq.Subscription) {
	t.Helper()
	const lockQueues = 41
	b.Operate(t, remoting.Command{Code: lockQueues, Body: fmt.Appendf(nil,
		`{"consumerGroup":%q,"clientId":"crashed","mqSet":[{"topic":%q,"brokerName":"broker-a","queueId":0}]}`,
		sub.Group, sub.Topic)})
}
