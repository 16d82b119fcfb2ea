package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

var errRefused = target.Mark(errDeclined, target.ErrUnreachable)

func TestOutageHoldsTheRouteWithoutUsingUpRetries(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step, step), Cohort: route.Cohort{Burst: 1, MaxSize: 100}}, always(errRefused))
	f.Fail(f.orders, "m", 300)
	f.await(1, "routes where breaker = 'open'")
	f.eventually(func() bool { return f.count("cohorts where held_at is not null") >= 2 })
	// Three more probes take longer than the whole schedule.
	probed := f.total() + 3
	f.eventually(func() bool { return f.total() >= probed })
	f.deliver(arrival("new", "x"))

	require.Empty(t, f.of("new"), "a held route stores new messages without trying them")
	require.Equal(t, 301, f.count("backlog"))
	require.Less(t, f.total(), 150)
	f.set(always(nil))
	f.await(301, "attempts where outcome = 'succeeded'")
	require.Zero(t, f.count("dead_letters")+f.count("routes where breaker <> 'closed'"))
}

func TestLoneUnreachableMessageParksAndAHoldHasALimit(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step).WithMaxRetries(11), Breaker: route.Breaker{MaxHold: 2 * time.Second}, Cohort: route.Cohort{Burst: 1}},
		func(_ context.Context, m *reprise.Message) error {
			if strings.HasPrefix(m.ID, "many") && m.Attempt > 4 {
				return target.Mark(reprise.Permanent(errDeclined), target.ErrUnreachable)
			}
			return errRefused
		})
	f.Fail(f.orders, "lone", 1)
	f.await(1, "dead_letters where reason = 'exhausted'")
	require.Zero(t, f.count("routes where breaker_changed_at is not null"))

	f.Fail(f.orders, "many", 15)
	f.await(16, "dead_letters")
	require.Equal(t, 1, f.count("routes where breaker = 'expired'"))
}

func TestAnswersToAnotherProcessKeepTheBreakerClosed(t *testing.T) {
	f := prepare(t, route.Spec{Breaker: route.Breaker{Threshold: 2}}, always(errRefused))
	bridge := enginetest.Open(t, f.Options)
	healthy := bridge.Add(route.Spec{Name: "orders", Breaker: route.Breaker{Threshold: 2}}, target.Handler(always(nil)))

	f.deliver(arrival("bad-1", "x"))
	require.NoError(t, bridge.Intake.Deliver(t.Context(), healthy, []intake.Arrival{arrival("good", "x")}))
	f.await(1, "answers where at is not null")
	stored, err := f.Store.Route(t.Context(), "orders")
	require.NoError(t, err)
	f.orders.Sync(stored.RouteState)
	f.deliver(arrival("bad-2", "x"))
	require.Zero(t, f.count("routes where breaker = 'open'"))

	f.deliver(arrival("bad-3", "x"), arrival("bad-4", "x"))
	require.Equal(t, 1, f.count("routes where breaker = 'open'"))
}

func TestRetryNowAndARedrivenEditProbeAnOpenBreakerAtOnce(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(time.Hour)}, always(nil))
	oncall := store.Change{Actor: "oncall"}
	edited := f.Fail(f.orders, "m", 2)[1].ID
	_, err := f.Store.ParkWaiting(t.Context(), store.Filter{MessageID: "m-1"}, oncall)
	require.NoError(t, err)
	open := func() {
		_, err := f.DB.Exec(t.Context(), `update reprise.routes set breaker = 'open', breaker_changed_at = now(), probe_at = now() + '1 hour'`)
		require.NoError(t, err)
		f.eventually(func() bool { return f.orders.Hold() != "" })
	}

	open()
	_, err = f.Store.RetryNow(t.Context(), store.Filter{}, oncall)
	require.NoError(t, err)
	f.await(1, "attempts where outcome = 'succeeded'")

	open()
	edit := store.Edit{Generation: enginetest.Value[int](f.Engine, `select generation from seen.dead_letters`),
		Apply: func(*reprise.Message) error { return nil }, Redrive: &store.Redrive{}}
	require.NoError(t, f.Store.Edit(t.Context(), edited, edit, oncall))
	f.await(1, "dead_letters where state = 'resolved'")
}

func TestPausedRouteWaitsUntilItIsResumed(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step)}, always(nil))
	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", true, store.Change{Actor: "oncall"}))
	f.eventually(func() bool { return f.orders.Hold() != "" })
	f.Fail(f.orders, "m", 3)
	f.await(1, "cohorts where held_at is not null")
	f.Fail(f.orders, "more", 2)
	f.await(5, "ledger where cohort in (select id from reprise.cohorts where held_at is not null)")
	require.Equal(t, 1, f.count("cohorts"), "a held route starts no workflow for each")
	require.Zero(t, f.total())

	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", false, store.Change{Actor: "oncall"}))
	f.await(0, "cohorts")
	require.Equal(t, 5, f.total())
}

func TestAHoldDoesNotCarryAMessagePastItsMaximumAge(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step).WithMaxAge(time.Second), Cohort: route.Cohort{Burst: 1}}, always(nil))
	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", true, store.Change{Actor: "oncall"}))
	f.eventually(func() bool { return f.orders.Hold() != "" })
	f.Fail(f.orders, "m", 3)

	f.await(3, "dead_letters where reason = 'max_age' and attempts = 1 and error = 'first delivery failed'")
	require.Zero(t, f.total())
}
