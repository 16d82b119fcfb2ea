package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/seen"
)

// stormy has every failure past the first share a workflow.
var stormy = route.Cohort{Burst: 1, Rate: 0.001}

func TestSteadyFailuresJoinOneSleepingWorkflow(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(time.Hour), Cohort: stormy}, always(nil))
	for i := range 3 {
		f.Fail(f.orders, fmt.Sprint("wave", i), 10)
		f.await(0, "cohorts where phase <> 'started'")
	}
	id := f.workflow()
	require.Equal(t, 30, f.count("ledger where workflow_id = '"+id+"'"))

	f.signal(id, "redrive", nil)
	require.Equal(t, "finished", f.result(id).State)
	require.Equal(t, 30, f.total())
}

func TestRoutesThatFailTogetherShareOneOverallBudget(t *testing.T) {
	t.Parallel()
	const routes, burst = 8, 10
	e := enginetest.New(t)
	for i := range routes {
		spec := route.Spec{Name: fmt.Sprint("route", i), Policy: reprise.Schedule(time.Hour), Cohort: route.Cohort{Burst: burst, Rate: 0.001}}
		e.Fail(e.Add(spec, target.Handler(always(nil))), "m", burst)
	}
	e.Go(e.RunDispatcher)
	enginetest.Await(e, 0, seen.Count("cohorts where phase = 'gathering'"))
	// The overall burst is twice a route's, so two routes get a workflow for each message.
	require.Equal(t, 2*burst+routes-2, enginetest.Value[int](e, seen.Count("cohorts")))
}

func TestMessagesThatJoinWakeAWorkflowThatWouldSleepPastThem(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step, 24*time.Hour), Cohort: stormy}, always(errDeclined))
	f.Fail(f.orders, "early", 70)
	f.await(1, "cohorts where wakes_at > now() + '23 hours'")

	// So few that the workflow is not told for their number's sake.
	f.Fail(f.orders, "late", 2)
	f.await(72, "ledger where retry = 2")
	require.Equal(t, 1, f.count("cohorts"))
	require.Equal(t, 72, f.total())
}

func TestMessagesThatJoinAsAWorkflowEndsAreDeliveredOnce(t *testing.T) {
	const waves = 25
	f := start(t, route.Spec{Policy: reprise.Schedule(400 * time.Millisecond), Cohort: stormy}, always(nil))
	for i := range waves {
		f.Fail(f.orders, fmt.Sprint("wave", i), 3)
		time.Sleep(time.Duration(i) * 30 * time.Millisecond)
		require.Zero(t, enginetest.Value[int](f.Engine, `select count(*) from reprise.ledger
			where state = 'waiting' and cohort not in (select id from reprise.cohorts)`), "every message has a workflow")
	}
	f.await(0, "backlog")
	f.await(0, "cohorts")
	require.Equal(t, 3*waves, f.total())
}
