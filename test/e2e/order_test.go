package e2e_test

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

var orderEvents = []string{"created", "paid", "shipped"}

// eventLog is a function's own record of the events that it has applied. A body is an order and an event: "o7 paid".
type eventLog struct {
	*function
	mu      sync.Mutex
	applied map[string][]string
	calls   map[string]int
	// status answers a body's nth call.
	status func(body string, call int) int
}

func newEventLog(t *testing.T, status func(body string, call int) int) *eventLog {
	l := &eventLog{applied: map[string][]string{}, calls: map[string]int{}, status: status}
	l.function = newFunction(t, func(body string) (int, string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls[body]++
		status := l.status(body, l.calls[body])
		if order, event, _ := strings.Cut(body, " "); status == http.StatusOK {
			l.applied[order] = append(l.applied[order], event)
		}
		return status, "no such account"
	})
	return l
}

func accepting(string, int) int { return http.StatusOK }

func refusing(bodies ...string) func(string, int) int {
	return func(body string, _ int) int {
		if slices.Contains(bodies, body) {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	}
}

func (l *eventLog) setStatus(status func(string, int) int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.status = status
}

func (l *eventLog) of(order string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.applied[order])
}

// await waits until as many of the order's events have been applied as are wanted, and compares them.
func (l *eventLog) await(t *testing.T, d *e2e.Deployment, order string, want ...string) {
	t.Helper()
	d.Eventually(order+" has its events", func() bool { return len(l.of(order)) >= len(want) })
	require.Equal(t, want, l.of(order), order)
}

// sendEvents sends each order's events in turn. With sharded, they carry the order as their sharding key.
func sendEvents(t *testing.T, b brokertest.Broker, topic string, sharded bool, orders ...string) {
	var sending errgroup.Group
	for _, order := range orders {
		sending.Go(func() error {
			for _, event := range orderEvents {
				m := rocketmq.Message{Topic: topic, Keys: []string{order}, Body: []byte(order + " " + event)}
				if sharded {
					m.Properties = map[string]string{"__SHARDINGKEY": order}
				}
				if err := b.Send(t.Context(), m); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, sending.Wait())
}

func numberedOrders(n int) (orders []string) {
	for i := range n {
		orders = append(orders, fmt.Sprint("o", i))
	}
	return orders
}

func deployOrdered(t *testing.T, l *eventLog, settings string) *e2e.Deployment {
	return e2e.New(t, stacktest.Shared(t), fmt.Sprintf("alerts: {interval: 200ms}\nroutes:\n  orders: {target: {http: {url: %q}}, %s}\n",
		l.url, settings))
}

func TestShardedEventsKeepTheirOrderThroughRetriesByDefault(t *testing.T) {
	t.Parallel()
	b, orders := brokertest.Shared(t), numberedOrders(100)
	topic := b.Subscription(t, 4).Topic
	l := newEventLog(t, func(body string, call int) int {
		if call == 1 && crc32.ChecksumIEEE([]byte(body))%5 == 0 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	sendEvents(t, b, topic, true, orders...)
	d := deployOrdered(t, l, consuming(topic)+", retry: {schedule: 500ms}")
	d.Start("serve")
	d.Start("bridge")
	for _, order := range orders {
		l.await(t, d, order, orderEvents...)
	}
	db := openDatabase(t, d)
	db.await(0, "lines")
	require.Positive(t, db.count("ledger where attempts = 1 and state = 'done'"), "some were blocked, and spent no retry")
}

func TestConcurrencyOneKeepsTheQueuesOrder(t *testing.T) {
	t.Parallel()
	b, l := brokertest.Shared(t), newEventLog(t, accepting)
	topic := b.Subscription(t, 1).Topic
	var want []string
	for i := range 200 {
		want = append(want, fmt.Sprint(i))
		b.Publish(t, rocketmq.Message{Topic: topic, Body: fmt.Append(nil, "all ", i)})
	}
	d := deployOrdered(t, l, consuming(topic)+", concurrency: 1")
	d.Start("serve")
	l.await(t, d, "all", want...)
}

func TestOnCallSeesAndMendsBlockedKeys(t *testing.T) {
	t.Parallel()
	b, l := brokertest.Shared(t), newEventLog(t, refusing("edited created", "discarded created", "signalled created"))
	topic := b.Subscription(t, 1).Topic
	d := deployOrdered(t, l, consuming(topic)+", order: {key: keys}")
	serve := d.Start("serve")
	sendEvents(t, b, topic, false, "edited", "discarded", "signalled", "sound")
	b.Publish(t, rocketmq.Message{Topic: topic, Body: []byte("keyless event")})
	l.await(t, d, "sound", orderEvents...)
	l.await(t, d, "keyless", "event")
	awaitOutput(d, "6", "retries", "count")

	heads := map[string]string{}
	for _, key := range e2e.JSON[view.BlockedKey](d, "retries", "blocked") {
		require.EqualValues(t, 2, key.Blocked)
		heads[key.OrderKey] = fmt.Sprint(key.Head)
	}
	require.Len(t, heads, 3)
	require.Contains(t, d.MustRun("retries", "list", "--key", "edited"), "after "+heads["edited"])
	require.Regexp(t, `Blocks +2 messages`, d.MustRun("dlq", "show", heads["edited"]))
	require.Contains(t, scrape(t, serve), `reprise_blocked_messages{route="orders"} 6`)
	require.Contains(t, scrape(t, serve), `reprise_unordered_total{route="orders"} 1`)
	d.Eventually("an alert says so", func() bool { return strings.Contains(d.MustRun("alerts"), "blocked behind") })

	requireRefusal(t, d.Run("dlq", "discard", heads["discarded"]), "releases the 2 blocked messages")
	d.MustRun("dlq", "discard", heads["discarded"], "--yes")
	l.await(t, d, "discarded", "paid", "shipped")

	d.MustRun("dlq", "edit", heads["edited"], "--body", "edited corrected", "--redrive", "--wait")
	l.await(t, d, "edited", "corrected", "paid", "shipped")

	l.setStatus(accepting)
	var workflow string
	d.Eventually("its workflow has started", func() bool {
		workflow = e2e.JSON[view.Message](d, "dlq", "show", heads["signalled"])[0].WorkflowID
		return workflow != "" && dialTemporal(t).SignalWorkflow(t.Context(), workflow, "", "redrive", nil) == nil
	})
	l.await(t, d, "signalled", orderEvents...)
}

func TestContinueLetsEventsPassAParkedOne(t *testing.T) {
	t.Parallel()
	b, l := brokertest.Shared(t), newEventLog(t, refusing("o0 paid"))
	topic := b.Subscription(t, 1).Topic
	d := deployOrdered(t, l, consuming(topic)+", order: {on_park: continue}")
	d.Start("serve")
	sendEvents(t, b, topic, true, "o0")
	l.await(t, d, "o0", "created", "shipped")
}

func TestAJobItsCanaryAndAnImportKeepTheOrderInWhichFailuresWerePosted(t *testing.T) {
	t.Parallel()
	orders, l := numberedOrders(40), newEventLog(t, refusing("o0 paid"))
	const settings = `order: {key: "property:order"}, retry: {max_retries: 0}`
	first := deployOrdered(t, l, settings)
	first.Start("serve")
	var failures []wire.IntakeMessage
	for _, event := range orderEvents {
		for _, order := range orders {
			body := order + " " + event
			failures = append(failures, wire.IntakeMessage{ID: body, Body: body, Properties: map[string]string{"order": order}})
		}
	}
	succeeds(first.Client().Submit(first.Context(), "orders", failures...))(t)
	file := filepath.Join(t.TempDir(), "letters.jsonl")
	first.MustRun("dlq", "export", "--route", "orders", "--out", file)

	d := deployOrdered(t, l, settings)
	d.Start("serve")
	d.MustRun("dlq", "import", file)
	requireRefusal(t, d.Run("dlq", "redrive", "--all", "--canary", "5", "--yes", "--wait"), "1 message failed again")
	for _, order := range orders[1:] {
		require.Equal(t, orderEvents, l.of(order), order)
	}
	require.Equal(t, []string{"created"}, l.of("o0"))
	require.Equal(t, view.JobCounts{Total: 120, Resolved: 118, Failed: 1, Blocked: 1}, e2e.JSON[view.Job](d, "jobs", "list")[0].Counts)

	l.setStatus(accepting)
	d.MustRun("dlq", "redrive", "--all", "--yes", "--wait")
	l.await(t, d, "o0", orderEvents...)
}

func TestARouteThatTakesOverAnOrderlyGroupKeepsItsQueuesOrder(t *testing.T) {
	t.Parallel()
	b, l := brokertest.Shared(t), newEventLog(t, refusing("o0 created"))
	topic := b.Subscription(t, 1).Topic
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: topic, Topic: topic, Orderly: true})
	d := deployOrdered(t, l, consuming(topic))
	serve := d.Start("serve")
	openDatabase(t, d).await(1, "routes where orderly_group <> ''")
	java.Stop()
	require.NoError(t, serve.Stop(d.Context()))

	d.Start("serve")
	sendEvents(t, b, topic, false, "o0")
	sendEvents(t, b, topic, false, "o1")
	awaitOutput(d, "5", "retries", "count")
	require.Equal(t, 1, l.callCount())
	require.Equal(t, topic+"/broker-a/0", e2e.JSON[view.BlockedKey](d, "retries", "blocked")[0].OrderKey)
}
