package e2e_test

import (
	"fmt"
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

// handingBack is a route that parks a group's dead letters, and redrives them to that group.
func handingBack(route, group string) string {
	return fmt.Sprintf("  %s: {source: {dead_letters: {group: %s}}, target: {consumer_group: %[2]s}, retry: {max_retries: 0}}\n",
		route, group)
}

// startAtFirst has a group whose consumers would start at the end of a topic begin with its first message.
func startAtFirst(t *testing.T, b brokertest.Broker, topic, group string) {
	require.NoError(t, b.Admin.CreateGroup(t.Context(), group))
	b.Commit(t, rocketmq.Subscription{Topic: topic, Group: group}, 0)
}

func redriveRoute(d *e2e.Deployment, route string) (job string) {
	return fmt.Sprint(e2e.JSON[view.Job](d, "dlq", "redrive", "--route", route, "--yes")[0].ID)
}

func TestSpringListenersShowTheirCausesAndTheirRedrivesAreProven(t *testing.T) {
	t.Parallel()
	const perBug = 6
	b := brokertest.Shared(t)
	sub := b.Subscription(t, 1)
	groups := map[string]string{"concurrent": sub.Group, "orderly": sub.Group + "-orderly"}
	config := "routes:\n"
	for listener, group := range groups {
		startAtFirst(t, b, sub.Topic, group)
		config += handingBack(listener, group)
	}
	d := e2e.New(t, stacktest.Shared(t), config)
	d.Start("serve")
	shop := func(broken bool) *javatest.App {
		return javatest.StartApp(t, "spring", "topic="+sub.Topic, "group="+sub.Group, fmt.Sprint("broken=", broken),
			"rocketmq.name-server="+b.Cluster.NameServers[0], "reprise.url="+d.URL)
	}

	sent := brokertest.Numbered(sub.Topic, 3*perBug)
	var wantHandled []string
	for i := range sent {
		sent[i].Tag, sent[i].Body = []string{"paid", "refunded", "shipped"}[i%3], fmt.Appendf(nil, "order-%d", 7000+i)
		wantHandled = append(wantHandled, sub.Topic+" "+sent[i].ID)
	}
	b.Publish(t, sent...)
	broken := shop(true)
	for listener := range groups {
		var causes []view.Cause
		d.Eventually("every dead letter of the "+listener+" listener has its exception", func() bool {
			causes = e2e.JSON[view.Cause](d, "dlq", "causes", "--route", listener)
			return len(causes) == 3 && causes[0].Count == perBug && causes[2].Count == perBug &&
				!strings.Contains(fmt.Sprint(causes), "records no reason")
		})
		named := causes[0].Cause + causes[1].Cause + causes[2].Cause
		for _, exception := range []string{"Lock wait timeout", "IllegalArgumentException", "NullPointerException"} {
			require.Contains(t, named, exception)
		}
		require.NotContains(t, named, "order-7")
	}
	broken.Stop()

	jobs := map[string]string{}
	for listener := range groups {
		jobs[listener] = redriveRoute(d, listener)
	}
	for listener, group := range groups {
		d.Eventually("the job says why it waits", func() bool {
			return strings.Contains(d.MustRun("jobs", "show", jobs[listener]), "no consumer is connected")
		})
		b.AwaitLag(t, rocketmq.Subscription{Topic: rocketmq.RetryTopic(group), Group: group}, 0)
	}

	fixed := shop(false)
	for listener := range groups {
		job := e2e.JSON[view.Job](d, "jobs", "show", jobs[listener], "--wait")[0]
		require.Equal(t, view.JobCounts{Total: 3 * perBug, Resolved: 3 * perBug}, job.Counts, listener)
		require.ElementsMatch(t, wantHandled, fixed.Said(listener), listener)
	}
	require.Equal(t, fmt.Sprintln(2*len(sent)), d.MustRun("dlq", "count", "--state", "resolved"))
}
