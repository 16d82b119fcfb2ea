package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// estate is two masters that require TLS, with an ordinary account that has the rights which the guides list.
type estate struct {
	brokertest.Broker
	stack *stacktest.Stack
	// ordinary is the environment of that account.
	ordinary []string
}

// The steps take turns with one cluster, because starting one costs more than they do.
func TestTwoMastersWithTLSAndAnOrdinaryAccount(t *testing.T) {
	t.Parallel()
	stack := stacktest.Start(t, "--broker-only", "--second-master", "--tls", "--delay-levels", strings.Repeat("1s ", 18),
		"--acl", brokertest.AccessKey+":"+brokertest.SecretKey, "--account", "reprise:ordinary-secret",
		"--grant", "Topic:%DLQ%order-svc=Sub", "--grant", "Group:order-svc-reprise-drain=Sub", "--grant", "Group:order-svc=Sub,Get")
	secured := succeeds((&tlsfiles.Files{CA: stack.TLSCA, Cert: stack.TLSCert, Key: stack.TLSKey}).Load())(t)
	e := estate{stack: stack, Broker: brokertest.Connect(t, "5", rocketmq.Cluster{NameServers: []string{stack.NameServer},
		AccessKey: brokertest.AccessKey, SecretKey: brokertest.SecretKey, TLS: secured})}
	e.ordinary = append(stack.Environ(), "ROCKETMQ_ACCESS_KEY=reprise", "ROCKETMQ_SECRET_KEY=ordinary-secret",
		"ROCKETMQ_SECURITY_TOKEN=for-a-cloud")
	require.NoError(t, e.Admin.CreateGroup(t.Context(), "order-svc"))
	require.NoError(t, e.Admin.CreateTopic(t.Context(), rocketmq.DeadLetterTopic("order-svc"), 1))

	t.Run("a certificate that is not trusted, or not given, is named", e.refusesBadTLS)
	t.Run("a drain group that one broker lacks is named", e.namesLackingDrainGroup)
	t.Run("hand-backs are confirmed, and a dead master is named", e.confirmsAndNamesDeadMaster)
}

func (e estate) refusesBadTLS(t *testing.T) {
	d := deployOn(t, "routes:\n"+handingBack("orders", "order-svc"), e.ordinary...)
	require.Regexp(t, "(?s)^failed: .*certificate", diagnose(t, d, "ROCKETMQ_TLS_CA=")["rocketmq"])
	require.Regexp(t, "(?s)^failed: .*TLS", diagnose(t, d, "ROCKETMQ_TLS_CERT=", "ROCKETMQ_TLS_KEY=")["rocketmq"])
}

func (e estate) namesLackingDrainGroup(t *testing.T) {
	e.SetGroup(t, e.stack.Broker, "order-svc-reprise-drain", `"consumeEnable":true`)
	e.Configure(t, e.stack.SecondBroker, "autoCreateSubscriptionGroup=false")
	defer e.Configure(t, e.stack.SecondBroker, "autoCreateSubscriptionGroup=true")
	d := deployOn(t, "routes:\n"+handingBack("orders", "order-svc"), e.ordinary...)
	found := diagnose(t, d, "ROCKETMQ_ACCESS_KEY="+brokertest.AccessKey, "ROCKETMQ_SECRET_KEY="+brokertest.SecretKey)
	require.Regexp(t, "^failed: there is no group order-svc-reprise-drain on broker-b.*mqadmin updateSubGroup.*"+e.stack.SecondBroker,
		found["source.group orders"])
}

func (e estate) confirmsAndNamesDeadMaster(t *testing.T) {
	const letters = 20
	require.NoError(t, e.Admin.CreateTopic(t.Context(), "orders", 1))
	// A consumer takes half a minute to notice a retry topic that appears after its start.
	require.NoError(t, e.Admin.CreateTopic(t.Context(), rocketmq.RetryTopic("order-svc"), 1))
	for _, broker := range slices.Repeat([]string{e.stack.Broker, e.stack.SecondBroker}, letters/2) {
		e.Store(t, broker, rocketmq.DeadLetterTopic("order-svc"), map[string]string{"RETRY_TOPIC": "orders"})
	}
	var handled atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		sub := rocketmq.Subscription{Topic: "orders", Group: "order-svc"}
		handle := func(_ context.Context, batch []rocketmq.Message) error {
			handled.Add(int64(len(batch)))
			return nil
		}
		assert.NoError(t, rocketmq.Consume(ctx, e.Cluster, sub, brokertest.InAnyOrder(handle)))
	}()

	d := deployOn(t, "alerts: {interval: 200ms}\nroutes:\n"+handingBack("orders", "order-svc"), e.ordinary...)
	serve := d.Start("serve")
	awaitOutput(d, fmt.Sprint(letters), "dlq", "count")
	job := e2e.JSON[view.Job](d, "dlq", "redrive", "--all", "--yes", "--wait")[0]
	require.Equal(t, view.JobCounts{Total: letters, Resolved: letters}, job.Counts)
	require.EqualValues(t, letters, handled.Load())
	for check, finding := range diagnose(t, d) {
		require.NotRegexp(t, "^failed", finding, check)
	}
	require.Empty(t, troublesOf(d, "orders"))

	e.stack.Kill(stacktest.SecondBroker)
	const news = "broker broker-b does not answer"
	d.Eventually("an alert names the broker", func() bool {
		return slices.ContainsFunc(e2e.JSON[view.Alert](d, "alerts"), func(a view.Alert) bool { return strings.Contains(a.Summary, news) })
	})
	require.Contains(t, d.Run("routes", "list").Stderr, news)
	require.Equal(t, []string{"broker-b"}, routeNamed(d, "orders").SourceHealth.SilentBrokers)
	require.Contains(t, scrape(t, serve), `reprise_source_silent_brokers{route="orders"} 1`)
	require.Contains(t, fmt.Sprint(diagnose(t, d)), news)
}
