package brokertest

import (
	"fmt"
	"strings"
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
	wire := b.wire()
	defer wire.Close()
	response, err := wire.Call(t.Context(), addr, request)
	require.NoError(t, err)
	require.Zero(t, response.Code, response.Remark)
	return response
}

func (b Broker) wire() *remoting.Client {
	c := b.Cluster
	return remoting.NewClient(remoting.Options{AccessKey: c.AccessKey, SecretKey: c.SecretKey, TLS: c.TLS})
}

// LockQueue leaves behind what an orderly consumer's crash does: the group's lock on the topic's first queue.
func (b Broker) LockQueue(t *testing.T, sub rocketmq.Subscription) {
	t.Helper()
	const lockQueues = 41
	b.Operate(t, remoting.Command{Code: lockQueues, Body: fmt.Appendf(nil,
		`{"consumerGroup":%q,"clientId":"crashed","mqSet":[{"topic":%q,"brokerName":"broker-a","queueId":0}]}`,
		sub.Group, sub.Topic)})
}

// Commit sets a group's offset in the first queue of a topic, on the first broker.
func (b Broker) Commit(t *testing.T, sub rocketmq.Subscription, offset int) {
	t.Helper()
	const commitOffset = 15
	b.Operate(t, remoting.Command{Code: commitOffset, Fields: remoting.Fields{
		"consumerGroup": sub.Group, "topic": sub.Topic, "queueId": "0", "commitOffset": fmt.Sprint(offset),
	}})
}

// SetGroup creates or changes a group on one broker. settings are members of a JSON object.
func (b Broker) SetGroup(t *testing.T, addr, group, settings string) {
	t.Helper()
	const updateGroup = 200
	b.OperateOn(t, addr, remoting.Command{Code: updateGroup, Body: fmt.Appendf(nil, `{"groupName":%q,%s}`, group, settings)})
}

// Configure changes a running broker's settings, each given as NAME=VALUE.
func (b Broker) Configure(t *testing.T, addr string, settings ...string) {
	t.Helper()
	const updateBrokerConfig = 25
	b.OperateOn(t, addr, remoting.Command{Code: updateBrokerConfig, Body: []byte(strings.Join(settings, "\n"))})
}

// Store puts a message in a topic's first queue on one broker, with properties that only a broker would set.
func (b Broker) Store(t *testing.T, addr, topic string, properties map[string]string) {
	t.Helper()
	const send = 10
	encoded := "UNIQ_KEY\x01" + rocketmq.NewID() + "\x02"
	for name, value := range properties {
		encoded += name + "\x01" + value + "\x02"
	}
	b.OperateOn(t, addr, remoting.Command{Code: send, Body: []byte("order"), Fields: remoting.Fields{
		"producerGroup": "test", "topic": topic, "defaultTopic": "TBW102", "defaultTopicQueueNums": "1", "queueId": "0",
		"sysFlag": "0", "bornTimestamp": "0", "flag": "0", "properties": encoded,
	}})
}
