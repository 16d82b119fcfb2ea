package alerts_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

const interval = 200 * time.Millisecond

// receiver is a generic webhook.
type receiver struct {
	url      string
	down     atomic.Bool
	mu       sync.Mutex
	requests [][]view.Alert
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		var body struct{ Alerts []view.Alert }
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&body))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, body.Alerts)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/hook/s3cret-token"
	return r
}

// kinds lists the kinds of the alerts in each request.
func (r *receiver) kinds() (kinds [][]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.requests {
		var some []string
		for _, alert := range request {
			some = append(some, alert.Kind)
		}
		kinds = append(kinds, some)
	}
	return kinds
}

// watch runs alerts on two replicas.
func watch(t *testing.T, e *enginetest.Engine, config alerts.Config) (stop func()) {
	config.Interval = interval
	require.NoError(t, config.Validate())
	on := func(s *store.Store) func(context.Context) error {
		return func(ctx context.Context) error { alerts.Run(ctx, s, config); return nil }
	}
	return e.Go(on(e.Store), on(enginetest.Open(t, e.Options).Store))
}

// awaitDelivered waits until there are n alerts, all delivered, after several more checks.
func awaitDelivered(e *enginetest.Engine, n int) {
	later := enginetest.Value[time.Time](e, `select now() + $1::interval`, 10*interval)
	enginetest.Await(e, fmt.Sprint(n, " 0"), `select count(*) || ' ' || (select count(*) from reprise.alert_deliveries where pending)
		from reprise.alerts where (select next_at from reprise.chores where name = 'check alerts') > $1`, later)
}

func TestAnOutageSpendsNoRetriesAndRaisesOneAlert(t *testing.T) {
	t.Parallel()
	var (
		up        atomic.Bool
		delivered atomic.Int32
	)
	function := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() || r.Header.Get("ce-id") == "bad-0" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		delivered.Add(1)
	}))
	t.Cleanup(function.Close)
	spec := route.Spec{Name: "orders", Policy: reprise.Schedule(interval, interval, interval)}
	to, err := target.NewHTTP(target.HTTPConfig{URL: function.URL}, spec)
	require.NoError(t, err)
	e, hook := enginetest.New(t), newReceiver(t)
	orders := e.Add(spec, to)
	e.Start(engine.WorkerOptions{})
	watch(t, e, alerts.Config{Webhooks: []alerts.Webhook{{URL: hook.url}}, Backlog: alerts.Threshold{Count: 400, Window: time.Second}})

	e.Fail(orders, "first", 300)
	enginetest.Await(e, "open", `select breaker from reprise.routes`)
	// The backlog passes its threshold and grows, for many times as long as the whole schedule.
	for wave := range 2 {
		e.Fail(orders, fmt.Sprint("wave", wave), 150)
		awaitDelivered(e, 1)
	}
	require.Zero(t, enginetest.Value[int](e, `select count(*) from seen.dead_letters`))

	up.Store(true)
	enginetest.Await(e, 0, `select count(*) from seen.backlog`)
	require.EqualValues(t, 600, delivered.Load())
	enginetest.Await(e, true, `select bool_and(cleared_at is not null) from reprise.alerts`)
	require.Equal(t, [][]string{{view.AlertBreakerOpen}}, hook.kinds())

	// A lone message that gets the same answer is no outage.
	e.Fail(orders, "bad", 1)
	enginetest.Await(e, "exhausted", `select reason from seen.dead_letters`)
	awaitDelivered(e, 2)
	require.Equal(t, [][]string{{view.AlertBreakerOpen}, {view.AlertNewCause}}, hook.kinds())
}

// withoutWorkers is a route whose messages nothing attempts.
func withoutWorkers(t *testing.T) (*enginetest.Engine, *delivery.Route) {
	t.Parallel()
	e := enginetest.New(t)
	return e, e.Add(route.Spec{Name: "orders"}, target.Handler(func(context.Context, *reprise.Message) error { return nil }))
}

func TestHundredsOfNewCausesAreOneRequestThatOutlastsARestart(t *testing.T) {
	e, orders := withoutWorkers(t)
	var failures []intake.Failure
	for i := range 1000 {
		word := string([]rune{'a' + rune(i%20), 'a' + rune(i/20%25)})
		failures = append(failures, intake.Failure{Message: reprise.Message{ID: fmt.Sprint(i)}, Error: "no field " + word, Park: route.Permanent})
	}
	_, err := e.Intake.Accept(t.Context(), orders, failures)
	require.NoError(t, err)
	sound, broken := newReceiver(t), newReceiver(t)
	broken.down.Store(true)
	config := alerts.Config{Webhooks: []alerts.Webhook{{Name: "pager", URL: broken.url}, {URL: sound.url}}}
	stop := watch(t, e, config)
	enginetest.Await(e, 4, `select count(*) from reprise.alert_deliveries where error <> '' or not pending`)
	stop()

	list, err := e.Store.Alerts(t.Context(), "orders", view.Page{Limit: 10})
	require.NoError(t, err)
	require.Len(t, list.Items, 2)
	require.Regexp(t, `^Route orders has 500 new causes: (no field \w\w \(2 parked\); ){3}and 497 more$`, list.Items[0].Summary)
	require.Equal(t, "Route orders has parked 1000 messages in the last 5m", list.Items[1].Summary)
	require.True(t, slices.ContainsFunc(list.Items, func(a view.Alert) bool { return a.Error == "pager: HTTP 502" && a.DeliveredAt.IsZero() }))

	broken.down.Store(false)
	watch(t, e, config)
	awaitDelivered(e, 2)
	for _, hook := range []*receiver{sound, broken} {
		require.Equal(t, [][]string{{view.AlertSurge, view.AlertNewCause}}, hook.kinds())
	}
}

func TestAGrowingBacklogIsReportedWhileNoWorkerRuns(t *testing.T) {
	e, orders := withoutWorkers(t)
	hook := newReceiver(t)
	watch(t, e, alerts.Config{Webhooks: []alerts.Webhook{{URL: hook.url}}, Backlog: alerts.Threshold{Count: 50, Window: time.Second}})
	e.Fail(orders, "first", 50)
	enginetest.Await(e, 1, `select count(*) from reprise.alert_conditions where baseline = 50`)
	awaitDelivered(e, 0)
	e.Fail(orders, "more", 10)
	awaitDelivered(e, 1)
	require.Equal(t, [][]string{{view.AlertBacklog}}, hook.kinds())
}

func TestAnAlertThatNoWebhookTakesIsGivenUp(t *testing.T) {
	e, _ := withoutWorkers(t)
	require.NoError(t, e.Store.CheckAlerts(t.Context(), time.Minute, func(store.Survey) (store.Findings, error) {
		return store.Findings{Raise: []store.NewAlert{{Alert: view.Alert{Kind: view.AlertSurge, Route: "orders"},
			Webhooks: []string{"removed"}}}}, nil
	}))
	for _, step := range []struct {
		patience time.Duration
		want     string
	}{{time.Hour, ""}, {0, "removed: gave up"}} {
		require.NoError(t, e.Store.ExpireAlerts(t.Context(), step.patience, 0))
		list, err := e.Store.Alerts(t.Context(), "", view.Page{Limit: 1})
		require.NoError(t, err)
		require.Equal(t, step.want, list.Items[0].Error)
	}
}
