package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestTwoClustersWithTheSameNamesAreKeptApart(t *testing.T) {
	t.Parallel()
	here := brokertest.Shared(t)
	there, stack := brokertest.Private(t, "5")
	name := stacktest.Name(t, "orders")
	functions := map[string]*function{"here": newFunction(t, succeed), "there": newFunction(t, succeed)}
	for body, b := range map[string]brokertest.Broker{"here": here, "there": there} {
		require.NoError(t, b.Admin.CreateTopic(t.Context(), name, 1))
		require.NoError(t, b.Admin.CreateTopic(t.Context(), name+"-out", 1))
		b.Publish(t, rocketmq.Message{Topic: name, Keys: []string{"key-" + body}, Body: []byte(body)})
	}
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf("clusters: {eu: {name_servers: %q, access_key: %s, secret_key: %s}}\nroutes:\n",
		stack.NameServer, brokertest.AccessKey, brokertest.SecretKey)+
		routeTo(functions["here"], "here", consuming(name))+routeTo(functions["there"], "there", "cluster: eu, "+consuming(name))+
		fmt.Sprintf("  forward: {cluster: eu, target: {topic: %s-out}, retry: {schedule: 10ms}}\n", name))
	d.Start("serve")
	submitOrder(t, d, "forward", 1)

	for body, f := range functions {
		d.Eventually(body+" is delivered", func() bool { return f.successes(body) == 1 })
	}
	forwarded := rocketmq.Subscription{Topic: name + "-out", Group: name}
	there.AwaitLag(t, forwarded, 1)
	here.AwaitLag(t, forwarded, 0)
	for _, f := range functions {
		require.Equal(t, 1, f.callCount())
	}
	require.Contains(t, d.MustRun("doctor"), "cluster eu: group "+name+" may read")
	require.Equal(t, []string{"there delivered"}, fatesOf(d, "key-there"))

	stack.Kill(stacktest.Broker)
	here.Publish(t, rocketmq.Message{Topic: name, Body: []byte("later")})
	d.Eventually("the other cluster goes on", func() bool { return functions["here"].successes("later") == 1 })
	d.Eventually("the dead one is named", func() bool { return len(troublesOf(d, "there")) > 0 })
	require.Empty(t, troublesOf(d, "here"))
}
