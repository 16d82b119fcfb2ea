package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// feed is a deployment whose one route consumes a topic and delivers to a function.
type feed struct {
	*e2e.Deployment
	*function
	t     *testing.T
	route string
	sub   rocketmq.Subscription
}

func newFeed(t *testing.T, answer func(body string) (int, string), settings string) *feed {
	t.Parallel()
	f := &feed{t: t, function: newFunction(t, answer), sub: brokertest.Shared(t).Subscription(t, 1)}
	f.Deployment, f.route = deploy(t, f.function, consuming(f.sub.Topic)+", "+settings)
	f.sub.Group = f.sub.Topic
	return f
}

func (f *feed) publish(bodies ...string) {
	messages := make([]rocketmq.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = rocketmq.Message{ID: body, Topic: f.sub.Topic, Body: []byte(body)}
	}
	brokertest.Shared(f.t).Publish(f.t, messages...)
}

func (f *feed) status() view.Route {
	for _, r := range succeeds(f.Client().Overview(f.Context()))(f.t).Routes {
		if r.Name == f.route {
			return r
		}
	}
	return view.Route{}
}

func (f *feed) awaitBreaker(state string) {
	f.Eventually("the breaker is "+state, func() bool { return f.status().Breaker == state })
}

func (f *feed) awaitSuccesses(bodies ...string) {
	for _, body := range bodies {
		f.Eventually(body+" succeeds", func() bool { return f.successes(body) > 0 })
	}
}

func answering(status int) func(string) (int, string) {
	return func(string) (int, string) { return status, "" }
}

func TestBadMessagesOnAQuietRouteHoldNoOtherAndThenPark(t *testing.T) {
	var badCalls atomic.Int64
	f := newFeed(t, func(body string) (int, string) {
		if strings.HasPrefix(body, "bad") {
			badCalls.Add(1)
			return http.StatusBadGateway, ""
		}
		return succeed(body)
	}, "retry: {schedule: 1s 1s 1s}")
	f.Start("serve")
	f.publish(series("bad-", 12)...)
	f.awaitBreaker("open")
	f.Eventually("the bad ones are stored", func() bool { return f.status().Backlog == 12 })
	// Twice round them, so that each has missed the target.
	f.Eventually("each has been probed", func() bool { return badCalls.Load() >= 14 })

	before := badCalls.Load()
	f.publish("healthy")
	f.awaitSuccesses("healthy")
	require.Less(t, f.successes("healthy"), 2)
	awaitOutput(f.Deployment, "12", "dlq", "count", "--park-reason", "exhausted")
	require.LessOrEqual(t, badCalls.Load()-before, int64(12*4+4), "the healthy one waited for its turn among the bad ones")
	require.Equal(t, "closed", f.status().Breaker)
}

func TestRefusedCredentialsSpendNoRetry(t *testing.T) {
	f := newFeed(t, answering(http.StatusUnauthorized), "retry: {max_retries: 0}")
	f.Start("serve")
	orders := series("order-", 30)
	f.publish(orders...)
	f.awaitBreaker("open")
	probed := f.callCount() + 2
	f.Eventually("it is probed", func() bool { return f.callCount() >= probed })

	f.setAnswer(succeed)
	f.awaitSuccesses(orders...)
	require.Zero(t, f.status().Parked)
}

func TestALoneMessageSpendsNoRetryOnATargetThatTakesNoConnection(t *testing.T) {
	t.Parallel()
	stopped := httptest.NewServer(nil)
	stopped.Close()
	f := &feed{t: t}
	f.Deployment, f.route = deploy(t, &function{url: stopped.URL}, "retry: {schedule: 100ms}")
	f.Start("serve")
	submitOrders(t, f.Deployment, f.route, 1)
	f.awaitBreaker("open")
	require.Equal(t, int64(1), f.status().Backlog)

	// With nothing left to probe with, nothing could ever close it.
	f.Eventually("it is parked by hand", func() bool {
		f.MustRun("retries", "park", "--all", "--yes")
		return f.status().Parked == 1
	})
	f.awaitBreaker("closed")
}

func TestANewMessageClosesTheBreakerWhileNoWorkerRuns(t *testing.T) {
	f := newFeed(t, answering(http.StatusServiceUnavailable), "")
	f.Start("bridge")
	f.publish(series("order-", 15)...)
	f.awaitBreaker("open")

	f.setAnswer(succeed)
	sent := 0
	f.Eventually("a first delivery goes through", func() bool {
		sent++
		f.publish(fmt.Sprint("later-", sent))
		return f.status().Breaker == "closed"
	})
	f.publish("last")
	f.awaitSuccesses("last")
}

func TestAThrottlingTargetParksNothingAndRefusesLittle(t *testing.T) {
	const capacity, count = 20, 1500
	var busy, refused atomic.Int64
	f := newFeed(t, func(body string) (int, string) {
		if busy.Add(1) > capacity {
			busy.Add(-1)
			refused.Add(1)
			return http.StatusTooManyRequests, ""
		}
		defer busy.Add(-1)
		time.Sleep(100 * time.Millisecond)
		return succeed(body)
	}, "retry: {max_retries: 0}")
	orders := series("order-", count)
	f.publish(orders...)
	f.Start("serve")

	f.awaitSuccesses(orders...)
	status := f.status()
	require.Zero(t, status.Parked)
	require.Zero(t, status.BreakerSince, "the breaker opened")
	require.Less(t, refused.Load(), int64(count/10))
	require.Positive(t, status.ConcurrencyLimit)
}

func TestRetryAfterHoldsTheWholeRoute(t *testing.T) {
	t.Parallel()
	const wait = 3 * time.Second
	var (
		mu    sync.Mutex
		calls []time.Time
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if calls = append(calls, time.Now()); len(calls) == 1 {
			w.Header().Set("Retry-After", fmt.Sprint(wait.Seconds()))
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	d, route := deploy(t, &function{url: server.URL}, "retry: {schedule: 100ms}, concurrency: 1")
	d.Start("serve")
	submitOrders(t, d, route, 3)

	awaitOutput(d, "3", "dlq", "count", "--state", "done")
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, calls, 4)
	require.GreaterOrEqual(t, calls[1].Sub(calls[0]), wait)
}

func TestARouteThatFailsNearlyEverythingRaisesAnAlertBeforeItParks(t *testing.T) {
	t.Parallel()
	target, hook := newFunction(t, answering(http.StatusInternalServerError)), newFunction(t, succeed)
	var heard atomic.Pointer[string]
	hook.setAnswer(func(body string) (int, string) {
		heard.Store(&body)
		return succeed(body)
	})
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf("routes: {orders: {target: {http: {url: %q}}, retry: {schedule: 100ms 1h}}}\n"+
		"alerts: {interval: 200ms, webhooks: [{name: chat, url: %q}]}\n", target.url, hook.url))
	d.Start("serve")
	require.Contains(t, d.MustRun("alerts", "test"), "delivered")
	require.Contains(t, *heard.Load(), "This is a test alert")

	submitOrders(t, d, "orders", 30)
	d.Eventually("the webhook hears of it", func() bool { return strings.Contains(*heard.Load(), "failing nearly every attempt") })
	require.Equal(t, "0\n", d.MustRun("dlq", "count"))

	hook.setAnswer(answering(http.StatusNotFound))
	result := d.Run("alerts", "test")
	requireRefusal(t, result, "a webhook did not take the alert")
	require.Contains(t, result.Stdout, "HTTP 404")
}
