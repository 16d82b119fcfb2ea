package engine_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/workflows"
)

const step = 200 * time.Millisecond

var errDeclined = errors.New("card 4411 was declined")

// recorder is a handler that keeps the time of each call, and whose answer a test can change.
type recorder struct {
	mu     sync.Mutex
	calls  map[string][]time.Time
	answer reprise.Handler
}

func always(err error) reprise.Handler {
	return func(context.Context, *reprise.Message) error { return err }
}

func (r *recorder) handle(ctx context.Context, m *reprise.Message) error {
	r.mu.Lock()
	r.calls[m.ID] = append(r.calls[m.ID], time.Now())
	answer := r.answer
	r.mu.Unlock()
	return answer(ctx, m)
}

func (r *recorder) set(answer reprise.Handler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *recorder) of(id string) []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[id]
}

func (r *recorder) total() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, calls := range r.calls {
		n += len(calls)
	}
	return n
}

// fixture is an engine with one route, named orders.
type fixture struct {
	*enginetest.Engine
	*recorder
	orders *delivery.Route
	t      *testing.T
}

func prepare(t *testing.T, spec route.Spec, answer reprise.Handler) *fixture {
	t.Parallel()
	f := &fixture{Engine: enginetest.New(t), recorder: &recorder{calls: map[string][]time.Time{}, answer: answer}, t: t}
	spec.Name = "orders"
	f.orders = f.Add(spec, target.Handler(f.handle))
	return f
}

func start(t *testing.T, spec route.Spec, answer reprise.Handler) *fixture {
	f := prepare(t, spec, answer)
	f.Start(engine.WorkerOptions{})
	return f
}

func (f *fixture) count(from string) int {
	f.t.Helper()
	return enginetest.Value[int](f.Engine, seen.Count(from))
}

func (f *fixture) await(want int, from string) {
	f.t.Helper()
	enginetest.Await(f.Engine, want, seen.Count(from))
}

// workflow waits for the only workflow to start, and returns its ID.
func (f *fixture) workflow() string {
	f.await(1, "cohorts where phase = 'started'")
	return enginetest.Value[string](f.Engine, "select workflow_id from reprise.cohorts")
}

// assign gives the only message a cohort, without starting its workflow.
func (f *fixture) assign() workflows.Cohort {
	_, err := f.Store.Assign(f.t.Context(), "orders", store.Bucket{}, store.Bucket{},
		func(cohorts []store.Gathering, _ store.Budget) store.Plan { return store.Plan{Split: cohorts} })
	require.NoError(f.t, err)
	return workflows.Cohort{ID: enginetest.Value[int64](f.Engine, "select id from reprise.cohorts"), Route: "orders", Record: 1}
}

// skippingTime runs the real workflow and activities on Temporal's test clock.
func (f *fixture) skippingTime() *testsuite.TestWorkflowEnvironment {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.Default()))
	env := suite.NewTestWorkflowEnvironment().SetTestTimeout(enginetest.Patience)
	f.Register(env)
	return env
}

func (f *fixture) signal(workflowID, name string, payload any) {
	require.NoError(f.t, f.Temporal.SignalWorkflow(f.t.Context(), workflowID, "", name, payload))
}

func (f *fixture) eventually(condition func() bool) {
	f.t.Helper()
	require.Eventually(f.t, condition, enginetest.Patience, 20*time.Millisecond)
}

// history is a workflow's events as text.
func (f *fixture) history(id string) string {
	var history string
	for events := f.Temporal.GetWorkflowHistory(f.t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(f.t, err)
		history += event.String()
	}
	return history
}
