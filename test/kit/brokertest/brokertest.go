// Package brokertest gives a test clients for a real RocketMQ cluster.
package brokertest

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// The ACL credentials of a private broker.
const AccessKey, SecretKey = "test-access", "test-secret"

const patience = 2 * time.Minute

// Broker is a cluster with clients that close when the test ends.
type Broker struct {
	*rocketmq.Sender
	Admin   *rocketmq.Admin
	Cluster rocketmq.Cluster
	Java    javatest.Client
}

// Shared connects to the 5.x broker that all tests share.
func Shared(t testing.TB) Broker {
	t.Helper()
	return Connect(t, "5", rocketmq.Cluster{NameServers: []string{stacktest.Shared(t).NameServer}})
}

// Private starts a broker that requires ACL credentials, with further reprise-stack flags.
func Private(t testing.TB, version string, flags ...string) (Broker, *stacktest.Stack) {
	t.Helper()
	stack := stacktest.Start(t, append(flags, "--broker-only", "--rocketmq", version, "--acl", AccessKey+":"+SecretKey,
		"--delay-levels", strings.Repeat("1s ", 18))...)
	servers, err := rocketmq.ParseNameServers(stack.NameServer)
	require.NoError(t, err)
	return Connect(t, version, rocketmq.Cluster{NameServers: servers, AccessKey: AccessKey, SecretKey: SecretKey}), stack
}

// Connect takes the cluster's release, "5" or "4.9", to choose the Java client.
func Connect(t testing.TB, version string, cluster rocketmq.Cluster) Broker {
	t.Helper()
	sender, err := rocketmq.NewSender(cluster)
	require.NoError(t, err)
	t.Cleanup(sender.Close)
	admin, err := rocketmq.NewAdmin(cluster)
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return Broker{sender, admin, cluster, javatest.Client{Version: version, Cluster: cluster}}
}

// Subscription names a new group and a new, empty topic.
func (b Broker) Subscription(t testing.TB, queues int) rocketmq.Subscription {
	t.Helper()
	sub := rocketmq.Subscription{Topic: stacktest.Name(t, "topic"), Group: stacktest.Name(t, "group"), FromFirst: true}
	require.NoError(t, b.Admin.CreateTopic(t.Context(), sub.Topic, queues))
	return sub
}

// Publish sends the messages, in no order.
func (b Broker) Publish(t testing.TB, messages ...rocketmq.Message) {
	t.Helper()
	var sends errgroup.Group
	sends.SetLimit(32)
	for _, m := range messages {
		sends.Go(func() error { return b.Send(t.Context(), m) })
	}
	require.NoError(t, sends.Wait())
}

// AwaitLag waits until the group has that many of the topic's messages left to acknowledge.
func (b Broker) AwaitLag(t testing.TB, sub rocketmq.Subscription, want int64) {
	t.Helper()
	require.Eventually(t, func() bool {
		lag, err := b.Admin.Lag(t.Context(), sub.Group, sub.Topic)
		return err == nil && lag == want
	}, patience, 50*time.Millisecond, "waiting for %s to have a lag of %d", sub.Group, want)
}

// Main is a TestMain for tests that mostly wait for a broker: it runs more of them at
// once than there are cores, unless -parallel is given, and quiets rocketmq-client-go.
func Main(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	rlog.SetLogLevel("fatal")
	os.Exit(m.Run())
}
