package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// deployOn has the shared Postgres and Temporal, and other RocketMQ settings.
func deployOn(t *testing.T, config string, env ...string) *e2e.Deployment {
	d := e2e.New(t, stacktest.Shared(t), "")
	d.Runner = d.Runner.With(env...)
	d.Configure(config)
	return d
}

func TestBehindAProxy(t *testing.T) {
	t.Parallel()
	stack := stacktest.Start(t, "--broker-only", "--proxy", "--delay-levels", strings.Repeat("1s ", 18))
	b := brokertest.Connect(t, "5", rocketmq.Cluster{NameServers: []string{stack.NameServer}})
	t.Run("a gRPC group gets its redrive, and a FIFO group's is refused", func(t *testing.T) { redriveToGRPC(t, b, stack) })
	t.Run("Reprise works through the remoting port", func(t *testing.T) { throughRemotingPort(t, b, stack) })
}

func redriveToGRPC(t *testing.T, b brokertest.Broker, stack *stacktest.Stack) {
	const orders = 7
	sub := b.Subscription(t, 1)
	groups := map[string]string{"plain": sub.Group, "fifo": sub.Group + "-fifo"}
	config := "routes:\n"
	for route, group := range groups {
		b.SetGroup(t, stack.Broker, group, fmt.Sprintf(`"retryMaxTimes":1,"consumeMessageOrderly":%t,
			"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1000,1000,1000,1000]}}`, route == "fifo"))
		b.Commit(t, rocketmq.Subscription{Topic: sub.Topic, Group: group}, 0)
		config += handingBack(route, group)
	}
	shop := javatest.StartApp(t, "grpc", "proxy="+stack.ProxyGRPC, "topic="+sub.Topic, "groups="+groups["plain"]+","+groups["fifo"])
	d := deployOn(t, config, "ROCKETMQ_NAMESRV="+stack.NameServer)
	d.Start("serve")
	sent := brokertest.Numbered(sub.Topic, orders)
	b.Publish(t, sent...)
	awaitOutput(d, fmt.Sprint(2*orders), "dlq", "count")
	require.Len(t, shop.Said("failed "+groups["plain"]+" "), 2*orders)
	for _, letter := range e2e.JSON[view.DeadLetter](d, "dlq", "list", "--route", "plain") {
		require.Equal(t, 2, letter.Attempts)
		require.Equal(t, sub.Topic, letter.Topic)
	}

	shop.Fix()
	requireRefusal(t, d.Run("dlq", "redrive", "--route", "plain", "--yes", "--wait"), "unconfirmed")
	var want []string
	for _, m := range sent {
		want = append(want, sub.Topic+" "+m.ID)
	}
	require.ElementsMatch(t, want, shop.Await("handled "+groups["plain"]+" ", orders))
	for _, letter := range e2e.JSON[view.DeadLetter](d, "dlq", "list", "--route", "plain", "--state", "all") {
		require.True(t, letter.Unconfirmed, letter)
		require.Contains(t, letter.Note, "gRPC")
	}

	before := e2e.JSON[view.Cause](d, "dlq", "causes", "--route", "fifo")
	requireRefusal(t, d.Run("dlq", "redrive", "--route", "fifo", "--yes", "--wait"), "failed again")
	after := e2e.JSON[view.Cause](d, "dlq", "causes", "--route", "fifo")
	require.Len(t, after, 1)
	require.Equal(t, before[0].Cause, after[0].Cause)
	require.Contains(t, after[0].SampleError, "FIFO")
	require.Contains(t, after[0].SampleError, rocketmq.UseInstead)
	require.Empty(t, shop.Said("handled "+groups["fifo"]))
}

func throughRemotingPort(t *testing.T, b brokertest.Broker, stack *stacktest.Stack) {
	sub, f := b.Subscription(t, 2), newFunction(t, succeed)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, Failing: true})
	d := deployOn(t, fmt.Sprintf("routes:\n%s  orders: {%s, target: {http: {url: %q}}}\n",
		handingBack("java", sub.Group), consuming(sub.Topic), f.url), "ROCKETMQ_NAMESRV="+stack.ProxyRemoting)
	d.Start("serve")
	b.Publish(t, brokertest.Numbered(sub.Topic, 4)...)
	awaitOutput(d, "4", "dlq", "count", "--route", "java")
	d.Eventually("the function has them", func() bool { return f.callCount() == 4 })
	require.Contains(t, d.Run("messages", "list", "any-key").Stderr, "what route orders delivered at the first try may be missing")
	for check, finding := range diagnose(t, d) {
		require.NotRegexp(t, "^failed", finding, check)
	}

	java.SetFailing(false)
	job := e2e.JSON[view.Job](d, "dlq", "redrive", "--route", "java", "--yes", "--wait")[0]
	require.EqualValues(t, 4, job.Counts.Resolved)
	require.Len(t, java.Deliveries(), 8)

	d.Configure(fmt.Sprintf("routes:\n  all: {source: {dead_letters: {pattern: 'shop-*'}}, target: {http: {url: %q}}}\n", f.url))
	require.Regexp(t, "^failed: a proxy does not list topics.*write groups", diagnose(t, d)["source.dead_letters all"])
	d.Start("bridge")
	d.Eventually("the overview names it", func() bool {
		return slices.ContainsFunc(troublesOf(d, "all"), func(t view.Trouble) bool { return strings.Contains(t.Detail, "proxy") })
	})
}

func routeNamed(d *e2e.Deployment, name string) view.Route {
	routes := e2e.JSON[view.Route](d, "routes", "list")
	return routes[slices.IndexFunc(routes, func(r view.Route) bool { return r.Name == name })]
}

func troublesOf(d *e2e.Deployment, route string) []view.Trouble { return routeNamed(d, route).Troubles }
