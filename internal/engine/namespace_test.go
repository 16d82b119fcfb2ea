package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestAnotherNamespaceIsRefusedUntilTheDatabaseIsMoved(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(5 * time.Second)}, always(nil))
	options := f.Options
	options.Temporal.Namespace = "absent"
	other := enginetest.Open(t, options)
	_, err := other.AddRoute(t.Context(), engine.Setup{Spec: route.Spec{Name: "emails"}})
	require.ErrorIs(t, err, store.ErrNamespace)
	require.ErrorIs(t, other.RunDispatcher(t.Context()), store.ErrNamespace)

	// The message's workflow is one that f's namespace has never heard of.
	require.NoError(t, other.Store.MoveNamespace(t.Context(), "absent"))
	f.Fail(f.orders, "m", 1)
	f.assign()
	_, err = f.DB.Exec(t.Context(), `update reprise.cohorts set phase = 'started', notify_at = null, check_at = now()`)
	require.NoError(t, err)
	require.ErrorContains(t, f.Migrate(t.Context()), "--move-namespace")

	require.NoError(t, f.MoveNamespace(t.Context()))
	f.Start(engine.WorkerOptions{})
	f.await(1, "attempts a join reprise.messages m on m.id = a.message where outcome = 'succeeded' and finished_at >= received_at + '5 seconds'")
	require.Zero(t, f.count("dead_letters"))
}

func TestAWorkerWithAnotherDatabaseDoesNoHarm(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step, step)}, succeedOn(3))
	stranger := enginetest.New(t)
	stranger.Add(route.Spec{Name: "orders", TaskQueue: f.TaskQueue}, target.Handler(always(nil)))
	stranger.Start(engine.WorkerOptions{})
	f.Go(f.RunDispatcher)
	f.Fail(f.orders, "m", 10)
	f.await(10, "cohorts where phase = 'started'")
	workflowIDs := enginetest.Value[[]string](f.Engine, `select array_agg(workflow_id) from reprise.cohorts`)
	f.eventually(func() bool {
		description, err := f.Temporal.DescribeWorkflow(t.Context(), workflowIDs[0], "")
		return err == nil && strings.Contains(fmt.Sprint(description.RawResponse.GetPendingActivities()), "a worker with another database")
	})

	f.Start(engine.WorkerOptions{})
	for _, id := range workflowIDs {
		require.Equal(t, "succeeded", f.result(id).State)
	}
	require.Equal(t, 20, f.total())
}

func TestAProcessOnAnotherClusterWithTheSameNamespaceDoesNoHarm(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(time.Hour), Cohort: route.Cohort{Burst: 1}}, always(nil))
	options := f.Options
	options.Temporal.HostPort = stacktest.Start(t, "--no-broker", "--no-ui").TemporalAddress
	stray := enginetest.Open(t, options)
	require.NoError(t, stray.Migrate(t.Context()))
	stopOwn := f.Go(f.RunDispatcher)
	f.Fail(f.orders, "m", 5)
	first := f.workflow()
	stopOwn()

	// Each cluster in turn is asked about a workflow that only the other has.
	checkNow := func() {
		_, err := f.DB.Exec(t.Context(), `update reprise.cohorts set check_at = now()`)
		require.NoError(t, err)
	}
	stopStray := f.Go(stray.RunDispatcher)
	checkNow()
	f.await(1, "cohorts where phase = 'started' and workflow_id <> '"+first+"'")
	stopStray()
	require.Equal(t, 5, f.count("backlog where retry = 1 and due_at > now() + '50 minutes'"))
	f.Start(engine.WorkerOptions{})
	_, err := f.Store.RetryNow(t.Context(), store.Filter{}, store.Change{})
	require.NoError(t, err)

	f.await(5, "ledger where state = 'done'")
	require.Equal(t, 5, f.total())
}
