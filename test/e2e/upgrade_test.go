package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestTimersFireWithNoWorkerAndANewOneDrainsThem(t *testing.T) {
	t.Parallel()
	f := newFunction(t, func(string) (int, string) { return http.StatusInternalServerError, "declined" })
	d, route := deploy(t, f, "retry: {schedule: 100ms 8s}")
	db, temporal := openDatabase(t, d), dialTemporal(t)
	d.Start("bridge")
	worker := d.Start("worker")
	submitOrders(t, d, route, 1)
	db.await(1, "backlog where retry = 2")
	workflowID := value[string](db, "select workflow_id from reprise.cohorts")
	lastTimerEvent := func() (last enums.EventType) {
		for _, event := range historyOf(t, temporal, workflowID) {
			if event.GetTimerFiredEventAttributes() != nil || event.GetTimerStartedEventAttributes().GetStartToFireTimeout().GetSeconds() > 0 {
				last = event.GetEventType()
			}
		}
		return last
	}
	d.Eventually("the workflow sleeps", func() bool { return lastTimerEvent() == enums.EVENT_TYPE_TIMER_STARTED })
	worker.Kill()

	f.setAnswer(succeed)

	submitOrder(t, d, route, 1)
	db.await(2, "cohorts where phase = 'started'")
	d.Eventually("the timer fires", func() bool { return lastTimerEvent() == enums.EVENT_TYPE_TIMER_FIRED })
	require.Equal(t, 1, f.callCount())

	d.Start("worker")
	db.await(0, "cohorts")
	require.Equal(t, []int{1, 1}, []int{f.successes(order(0)), f.successes(order(1))})
}

func TestSleepingWorkflowsMoveToEachNewBuild(t *testing.T) {
	t.Parallel()
	const messages = 3
	f := newFunction(t, func(string) (int, string) { return http.StatusInternalServerError, "declined" })
	d, route := deploy(t, f, "retry: {schedule: 100ms 1h 1h 1h 1h}")
	db, temporal, deployment := openDatabase(t, d), dialTemporal(t), stacktest.Name(t, "reprise")
	asleepOn := func(retry int) {
		db.await(messages, fmt.Sprint("backlog where not claimed and retry = ", retry))
	}
	// rollOut does what docs/deployment.md tells an operator to do. An empty buildID stops versioning.
	rollOut := func(buildID string, old *e2e.Process) *e2e.Process {
		flags, version := []string{"--deployment", deployment, "--build-id", buildID}, "--build-id="+buildID
		if buildID == "" {
			flags, version = nil, "--unversioned"
		}
		worker := d.Start("worker", flags...)
		d.Eventually(buildID+" is current", func() bool {
			cmd := exec.CommandContext(t.Context(), "temporal", "worker", "deployment", "set-current-version", "--deployment-name", deployment, version, "--yes")
			cmd.Env = append(os.Environ(), stacktest.Shared(t).Environ()...)
			output, err := cmd.CombinedOutput()
			t.Logf("%s", output)
			return err == nil
		})
		require.NoError(t, old.Stop(d.Context()))
		d.MustRun("retries", "now", "--all", "--yes")
		return worker
	}
	d.Start("bridge")
	worker := d.Start("worker")
	submitOrders(t, d, route, messages)
	asleepOn(2)
	workflowIDs := value[[]string](db, "select array_agg(workflow_id) from reprise.cohorts")

	for i, buildID := range []string{"1.0", "1.1", "1.0"} {
		worker = rollOut(buildID, worker)
		asleepOn(3 + i)
	}
	f.setAnswer(succeed)
	rollOut("", worker)

	require.Len(t, workflowIDs, messages)
	for _, id := range workflowIDs {
		require.NoError(t, temporal.GetWorkflow(d.Context(), id, "").Get(d.Context(), nil))
		events := historyOf(t, temporal, id)
		require.False(t, slices.ContainsFunc(events, func(e *history.HistoryEvent) bool { return e.GetWorkflowTaskFailedEventAttributes() != nil }))
		var builds []string
		for _, event := range events {
			if task := event.GetWorkflowTaskCompletedEventAttributes(); task != nil {
				builds = append(builds, task.GetDeploymentVersion().GetBuildId())
			}
		}
		require.Equal(t, []string{"", "1.0", "1.1", "1.0", ""}, slices.Compact(builds))
	}
	require.Equal(t, messages, db.count("attempts where outcome = 'succeeded' and number = 6"))
}

func TestReplicasMigrateTogetherAndRunOnANewerSchemaOnlyIfItAllows(t *testing.T) {
	t.Parallel()
	stack := stacktest.Shared(t)
	d := e2e.New(t, stack, "")
	applied := value[[]int](openDatabase(t, d), "select array_agg(version_id order by id) from reprise.migrations")
	d.DatabaseURL = stack.NewDatabase(t)
	d.Runner = d.Runner.With("DATABASE_URL=" + d.DatabaseURL)

	var replicas errgroup.Group
	results, ctx := make([]e2e.Result, 5), d.Context()
	for i := range results {
		replicas.Go(func() (err error) { results[i], err = d.Runner.Run(ctx, "migrate"); return err })
	}
	require.NoError(t, replicas.Wait())
	for _, result := range results {
		require.Zero(t, result.Code, result.Stderr)
	}
	db := openDatabase(t, d)
	require.Equal(t, applied, value[[]int](db, "select array_agg(version_id order by id) from reprise.migrations"))

	db.exec("insert into reprise.migrations (version_id, is_applied) select max(version_id) + 1, true from reprise.migrations")
	d.MustRun("migrate")
	require.NoError(t, d.Start("bridge").Stop(d.Context()))

	db.exec("update reprise.installation set oldest_build = (select max(version_id) from reprise.migrations)")
	for _, command := range [][]string{{"migrate"}, {"worker"}, {"bridge", "--listen", "127.0.0.1:0"}} {
		requireRefusal(t, d.Run(command...), "upgrade Reprise")
	}
}
