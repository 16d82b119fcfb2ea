package e2e_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func fatesOf(d *e2e.Deployment, ref string) (fates []string) {
	for _, trace := range e2e.JSON[view.Trace](d, "messages", "list", ref) {
		fates = append(fates, trace.Route+" "+trace.State)
	}
	slices.Sort(fates)
	return fates
}

func TestAMessageIsFoundWhateverBecameOfIt(t *testing.T) {
	t.Parallel()
	var triedOnce atomic.Bool
	f := newFunction(t, func(body string) (int, string) {
		switch {
		case body == "parked":
			return http.StatusUnprocessableEntity, "no such account"
		case body == "waiting", body == "retried" && !triedOnce.Swap(true):
			return http.StatusInternalServerError, "try later"
		}
		return succeed(body)
	})
	b := brokertest.Shared(t)
	topic := b.Subscription(t, 2).Topic
	d := e2e.New(t, stacktest.Shared(t), "routes:\n"+routeTo(f, "orders",
		fmt.Sprintf("source: {consume: {topic: %s, group: %[1]s, tags: wanted}}, retry: {schedule: 100ms 1h}", topic)))
	d.Start("serve")
	message := func(name, tag string) rocketmq.Message {
		return rocketmq.Message{Topic: topic, ID: "id-" + name, Tag: tag, Keys: []string{"key-" + name, "all"}, Body: []byte(name)}
	}
	for _, name := range []string{"healthy", "waiting", "parked", "retried", "twice", "twice"} {
		b.Publish(t, message(name, "wanted"))
	}
	b.Publish(t, message("filtered", "other"))

	for name, want := range map[string][]string{
		"healthy": {"orders delivered"}, "waiting": {"orders waiting"}, "parked": {"orders parked"}, "retried": {"orders done"},
		"twice": {"orders delivered", "orders duplicate"}, "filtered": {"orders no_record"}, "unknown": nil,
	} {
		d.Eventually(name+" is found by its key", func() bool { return slices.Equal(want, fatesOf(d, "key-"+name)) })
		require.Equal(t, want, fatesOf(d, "id-"+name), name)
	}
	require.Len(t, fatesOf(d, "all"), 7)
	require.Contains(t, d.MustRun("messages", "show", "id-healthy"), "succeeded at the first try")
	require.Contains(t, d.MustRun("messages", "show", "key-parked"), "no such account")
	requireRefusal(t, d.Run("messages", "show", "id-unknown"), "no message has that ID or key")
}

func TestATimeRangeIsReplayedOnPurposeAndOnce(t *testing.T) {
	t.Parallel()
	f, orders := newFunction(t, succeed), newTopic(t, stacktest.Shared(t))
	d := e2e.New(t, stacktest.Shared(t), "routes:\n"+routeTo(f, "orders", orders.source())+routeTo(f, "posted", ""))
	d.Start("serve")
	// The broker's times are in milliseconds.
	pause := func() time.Time {
		defer time.Sleep(5 * time.Millisecond)
		time.Sleep(5 * time.Millisecond)
		return time.Now()
	}
	orders.send(0, 10)
	since := pause()
	orders.send(10, 90)
	until := pause()
	orders.send(90, 100)
	d.Eventually("all are acknowledged", func() bool { return f.callCount() == 100 && orders.unacknowledged() == 0 })

	command := []string{"routes", "replay", "orders", "--since", since.Format(time.RFC3339Nano), "--until", until.Format(time.RFC3339Nano)}
	require.Contains(t, d.MustRun(append(command, "--dry-run")...), "80 messages")
	requireRefusal(t, d.Run(command...), "--yes")
	stale := wire.ReplayRequest{Since: since, Until: until, Preview: &wire.Replay{ID: rand.Text(), Count: 79}}
	_, err := d.Client().Replay(d.Context(), "orders", stale)
	require.ErrorContains(t, err, "preview it again")
	_, err = d.Client().Replay(d.Context(), "posted", stale)
	require.ErrorContains(t, err, "consumes a topic")
	require.Equal(t, "0\n", d.MustRun("retries", "count"))

	made := e2e.JSON[wire.Replay](d, append(command, "--yes", "--reason", "the index was rebuilt")...)[0]
	d.MustRun(append(command, "--yes", "--resume", made.ID)...)
	awaitOutput(d, "0", "retries", "count")
	for i := range 100 {
		want := 1
		if i >= 10 && i < 90 {
			want = 2
		}
		require.Equal(t, want, f.successes(order(i)), order(i))
	}
	require.Regexp(t, `replay +orders .*the index was rebuilt \(80 messages`, d.MustRun("audit", "--text", "INDEX"))
}
