package engine_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/dispatch"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/workflows"
)

func succeedOn(attempt int) reprise.Handler {
	return func(_ context.Context, m *reprise.Message) error {
		if m.Attempt < attempt {
			return errDeclined
		}
		return nil
	}
}

func (f *fixture) result(workflowID string) (result workflows.RetryResult) {
	ctx, cancel := context.WithTimeout(f.t.Context(), enginetest.Patience)
	defer cancel()
	require.NoError(f.t, f.Temporal.GetWorkflow(ctx, workflowID, "").Get(ctx, &result))
	return result
}

func TestFailedMessageIsRetriedOnItsScheduleUntilItSucceeds(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(time.Second, step, 2*step, time.Hour)}, succeedOn(4))
	f.Fail(f.orders, "m", 1)
	id := f.workflow()

	require.Regexp(t, `^orders:m-0:[0-9a-f]{12}$`, id)
	require.Equal(t, "succeeded", f.result(id).State)
	calls := f.of("m-0")
	require.Len(t, calls, 3)
	require.GreaterOrEqual(t, calls[1].Sub(calls[0]), step)
	require.GreaterOrEqual(t, calls[2].Sub(calls[1]), 2*step)
	require.Equal(t, "1:0:failed 2:1:failed 3:2:failed 4:3:succeeded", enginetest.Value[string](f.Engine,
		`select string_agg(concat_ws(':', number, retry, outcome), ' ' order by number) from seen.attempts`))
	require.Zero(t, f.count("backlog")+f.count("cohorts")+f.count("dead_letters"))
	require.Equal(t, intake.Duplicate, f.Fail(f.orders, "m", 1)[0].Status)
}

// The real activities run against Postgres; only Temporal's clock is skipped.
func TestDefaultScheduleInSkippedTime(t *testing.T) {
	const minute = time.Minute
	ladder := []time.Duration{10 * time.Second, 30 * time.Second, minute, 2 * minute, 3 * minute, 4 * minute, 5 * minute,
		6 * minute, 7 * minute, 8 * minute, 9 * minute, 10 * minute, 20 * minute, 30 * minute, time.Hour, 2 * time.Hour}
	for name, c := range map[string]struct {
		policy reprise.Policy
		waits  []time.Duration
		total  time.Duration
	}{
		"sixteen waits":         {reprise.Policy{}, ladder, 4*time.Hour + 45*minute + 40*time.Second},
		"two-hour steps beyond": {reprise.Policy{}.WithMaxRetries(19), append(ladder[:16:16], 2*time.Hour, 2*time.Hour, 2*time.Hour), 10*time.Hour + 45*minute + 40*time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t, route.Spec{Policy: c.policy}, always(errDeclined))
			began := time.Now()
			f.Fail(f.orders, "m", 1)
			cohort := f.assign()
			members, err := f.Store.Members(t.Context(), cohort.ID)
			require.NoError(t, err)

			env := f.skippingTime()
			var timers []time.Duration
			env.SetOnTimerScheduledListener(func(_ string, d time.Duration) { timers = append(timers, d) })
			env.ExecuteWorkflow(workflows.RetryWorkflow, workflows.RetryInput{Cohort: cohort,
				Policy: c.policy, Status: dispatch.StatusOf(members, false), Lease: time.Minute, ParkedWait: f.orders.ParkedWait})
			require.NoError(t, env.GetWorkflowError())

			// A timer covers what is left of its step once the failure has been recorded.
			require.Len(t, timers, len(c.waits)+1)
			var total time.Duration
			for i, wait := range c.waits {
				require.LessOrEqual(t, timers[i], wait)
				require.Greater(t, timers[i], wait-time.Since(began))
				total += wait
			}
			require.Equal(t, c.total, total)
			require.Equal(t, 72*time.Hour, timers[len(c.waits)])
			require.Equal(t, len(c.waits), f.total())
			require.Equal(t, 1, f.count(fmt.Sprintf("dead_letters where state = 'parked' and reason = 'exhausted' and attempts = %d", len(c.waits)+1)))
			require.Zero(t, f.count("cohorts"))
		})
	}
}

func TestSlowMemberDoesNotHoldItsCohortBack(t *testing.T) {
	release := make(chan struct{})
	f := start(t, route.Spec{Policy: reprise.Schedule(step, step, step), Timeout: time.Hour, Cohort: route.Cohort{Burst: 1}},
		func(ctx context.Context, m *reprise.Message) error {
			if m.ID == "m-7" {
				<-release
				return nil
			}
			return succeedOn(4)(ctx, m)
		})
	f.Fail(f.orders, "m", 40)

	f.await(39, "attempts where outcome = 'succeeded'")
	close(release)
	f.await(0, "cohorts")
	require.Equal(t, 40, f.count("attempts where outcome = 'succeeded'"))
	require.Equal(t, 39*3+1, f.total())
}

func TestRouteKeepsItsConcurrencyAndRate(t *testing.T) {
	var now, most atomic.Int64
	f := start(t, route.Spec{Policy: reprise.Schedule(step), Concurrency: 3, Rate: 40, Cohort: route.Cohort{Burst: 1}},
		func(context.Context, *reprise.Message) error {
			n := now.Add(1)
			defer now.Add(-1)
			if n > most.Load() {
				most.Store(n)
			}
			time.Sleep(100 * time.Millisecond)
			return nil
		})
	slow := f.Add(route.Spec{Name: "slow", Policy: reprise.Schedule(step), Rate: 10, Cohort: route.Cohort{Burst: 1}}, target.Handler(always(nil)))
	f.Fail(f.orders, "m", 30)
	f.Fail(slow, "s", 31)

	f.await(0, "backlog")
	require.EqualValues(t, 3, most.Load())
	// 31 attempts at 10 a second cannot all come within 3 seconds of the messages' arrival.
	require.GreaterOrEqual(t, enginetest.Value[time.Duration](f.Engine, `select max(finished_at) - min(received_at)
		from seen.attempts join reprise.messages m on m.id = message where route = 'slow'`), 3*time.Second)
}

func TestBurstGetsAWorkflowEachAndMaxSizeOneForcesIt(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(time.Hour)}, always(nil))
	forced := f.Add(route.Spec{Name: "forced", Policy: reprise.Schedule(time.Hour), Cohort: route.Cohort{MaxSize: 1, Burst: 1}}, nil)
	storm := f.Add(route.Spec{Name: "storm", Policy: reprise.Schedule(time.Hour), Cohort: route.Cohort{MaxSize: 100}}, nil)
	f.Fail(f.orders, "m", 100)
	// Two replicas share the work.
	f.Go(f.RunDispatcher, enginetest.Open(t, f.Options).RunDispatcher)
	f.await(100, "cohorts")
	f.Fail(forced, "m", 25)
	f.Fail(storm, "m", 250)

	f.await(100+25+3, "cohorts where phase = 'started'")
	var sizes []int64
	for _, id := range enginetest.Value[[]string](f.Engine, `select array_agg(workflow_id) from reprise.cohorts where route = 'storm'`) {
		members, err := f.Store.CountRetries(t.Context(), store.Filter{Workflow: id})
		require.NoError(t, err)
		sizes = append(sizes, members)
	}
	require.ElementsMatch(t, []int64{100, 100, 50}, sizes)
	require.Equal(t, "forced 25, orders 100, storm 3", enginetest.Value[string](f.Engine, `select string_agg(route || ' ' || n, ', ' order by route)
		from (select route, count(distinct cohort) n from seen.backlog group by route) counts`))
}

func TestStormFinishesWhileAQuietRouteKeepsAWorkflowEach(t *testing.T) {
	const storm, quiet = 100_000, 50
	f := prepare(t, route.Spec{Policy: reprise.Schedule(time.Second, time.Second, time.Second)}, succeedOn(3))
	calm := f.Add(route.Spec{Name: "calm", Policy: reprise.Schedule(time.Second)}, target.Handler(always(nil)))
	f.Start(engine.WorkerOptions{})

	var producers sync.WaitGroup
	for p := range 4 {
		producers.Go(func() {
			for batch := range storm / 4 / 1000 {
				f.Fail(f.orders, fmt.Sprintf("m%d-%d", p, batch), 1000)
			}
		})
	}
	for i := range quiet {
		f.Fail(calm, fmt.Sprint("q", i), 1)
		time.Sleep(100 * time.Millisecond)
	}
	producers.Wait()

	require.Eventually(t, func() bool { return f.count("cohorts") == 0 }, 4*enginetest.Patience, time.Second)
	require.Len(t, f.calls, storm)
	for id, calls := range f.calls {
		if len(calls) != 2 {
			require.Failf(t, "wrong deliveries", "%s had %d, not one failure and one success", id, len(calls))
		}
	}
	require.Zero(t, f.count("backlog")+f.count("dead_letters")+f.count("dedupe where done_at is null"))
	require.Equal(t, quiet, enginetest.Value[int](f.Engine, `select count(distinct workflow_id) from seen.attempts where workflow_id like 'calm:q%'`))
}

func TestForcedWorkflowEachRetriesAndDrainsOnStop(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step, step, step), Cohort: route.Cohort{MaxSize: 1}}, func(ctx context.Context, m *reprise.Message) error {
		if m.Attempt == 3 {
			time.Sleep(2 * time.Second)
		}
		return succeedOn(3)(ctx, m)
	})
	stop := f.Start(engine.WorkerOptions{})
	f.Fail(f.orders, "m", 1)
	id := f.workflow()
	f.eventually(func() bool { return f.total() == 2 })

	stop()
	require.Equal(t, 1, f.count("attempts where outcome = 'succeeded'"))
	f.Start(engine.WorkerOptions{})
	require.Equal(t, "succeeded", f.result(id).State)
	require.Equal(t, 2, f.total())
}
