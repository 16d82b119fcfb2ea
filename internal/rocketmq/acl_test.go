package rocketmq_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
)

// subscriber adds an ACL 2.0 account whose one right is SUB on the topic and the group.
func (b broker) subscriber(t *testing.T, sub rocketmq.Subscription) broker {
	const createUser, createACL = 3001, 3006
	const password = "subscriber-secret"
	name := "reader-" + sub.Group
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	for _, each := range brokers {
		b.OperateOn(t, each.Addr, remoting.Command{Code: createUser, Fields: remoting.Fields{"username": name},
			Body: fmt.Appendf(nil, `{"username":%q,"password":%q,"userType":"Normal"}`, name, password)})
		b.OperateOn(t, each.Addr, remoting.Command{Code: createACL, Fields: remoting.Fields{"subject": "User:" + name},
			Body: fmt.Appendf(nil, `{"subject":"User:%s","policies":[{"policyType":"Custom","entries":[
				{"resource":"Topic:%s","actions":["Sub"],"decision":"Allow"},
				{"resource":"Group:%s","actions":["Sub"],"decision":"Allow"}]}]}`, name, sub.Topic, sub.Group)})
	}
	b.Cluster.AccessKey, b.Cluster.SecretKey = name, password
	return b.reconnect(t)
}

func subscriberOnly(t *testing.T, b broker) {
	for _, fromFirst := range []bool{true, false} {
		sub := b.Subscription(t, 2)
		sub.FromFirst = fromFirst
		older, newer := brokertest.Numbered(sub.Topic, 8), brokertest.Numbered(sub.Topic, 8)
		b.Publish(t, older...)
		in := b.subscriber(t, sub).collect(t, sub)
		b.AwaitLag(t, sub, 0)
		b.Publish(t, newer...)
		in.awaitEach(t, newer)
		if fromFirst {
			newer = append(newer, older...)
		}
		require.ElementsMatch(t, ids(newer), ids(in.all()))
	}

	shared := b.Subscription(t, 2)
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: shared.Group, Topic: shared.Topic})
	err := b.subscriber(t, shared).refusal(t, shared)
	require.ErrorIs(t, err, rocketmq.ErrDenied)
	require.ErrorContains(t, err, "GET on the group")
}
