package workflows_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/temporalproto"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/workflows"
)

var record = flag.String("record", "", "save each path's history as retry-PATH.`LABEL`.json, unless that file exists")

const (
	quick = 200 * time.Millisecond
	// slow is long enough for a wait to be written to the search attributes.
	slow = 5 * time.Second
)

// path is one way through the retry workflow.
type path struct {
	spec route.Spec
	// messages is 1 if unset. Each fails until attempt succeedsAt, or for ever if that is unset.
	messages, succeedsAt int
	paused               bool
	steer                func(*journey)
	// state is the result of a workflow that completes.
	state string
}

var (
	asleep = route.Spec{Policy: reprise.Schedule(time.Hour, time.Hour)}
	parks  = route.Spec{Policy: reprise.Schedule(quick)}
)

var paths = map[string]path{
	"success":          {spec: route.Spec{Policy: reprise.Schedule(quick, quick, slow)}, succeedsAt: 4, state: "succeeded"},
	"exhausted-closed": {spec: route.Spec{Policy: reprise.Schedule(quick, quick), ParkedWait: time.Second}, state: "parked"},
	"cohort":           {spec: route.Spec{Policy: reprise.Schedule(time.Second, quick), Cohort: route.Cohort{Burst: 1}}, messages: 5, succeedsAt: 3, state: "finished"},
	"parked-on-arrival": {spec: route.Spec{Policy: reprise.Policy{}.WithMaxRetries(0)}, succeedsAt: 2, state: "succeeded", steer: func(j *journey) {
		j.signalOnceAsleep("Parked", workflows.SignalRedrive, nil)
	}},
	"redrive": {spec: parks, succeedsAt: 4, state: "succeeded", steer: func(j *journey) {
		j.signalOnceAsleep("Parked", workflows.SignalRedrive, nil)
		j.signalOnceAsleep("Parked", workflows.SignalRedrive, workflows.SignalPayload{Actor: "oncall", NewRound: true})
	}},
	"now-park-discard": {spec: asleep, state: "discarded", steer: func(j *journey) {
		j.signalOnceAsleep("Retry 1", workflows.SignalRedrive, nil)
		j.signalOnceAsleep("Retry 2", workflows.SignalPark, nil)
		j.signalOnceAsleep("Parked", workflows.SignalDiscard, "refunded")
	}},
	"ignored-signal": {spec: asleep, state: "discarded", steer: func(j *journey) {
		j.signalOnceAsleep("Retry 1", workflows.SignalDiscard, []int{1})
		j.signalOnceAsleep("Retry 1", workflows.SignalDiscard, nil)
	}},
	"refresh": {spec: asleep, succeedsAt: 2, state: "succeeded", steer: func(j *journey) {
		j.awaitSleep("Retry 1")
		_, err := j.DB.Exec(j.t.Context(), `update reprise.ledger set due_at = now(); update reprise.cohorts set notify_at = now()`)
		require.NoError(j.t, err)
	}},
	// A held route's messages share a workflow, however few they are.
	"hold": {spec: parks, paused: true, succeedsAt: 2, state: "finished", steer: func(j *journey) {
		j.awaitSleep("On hold")
		j.setPaused(false)
	}},
	"cancelled": {spec: asleep, steer: func(j *journey) {
		j.awaitSleep("Retry 1")
		require.NoError(j.t, j.Temporal.CancelWorkflow(j.t.Context(), j.workflowID, ""))
	}},
	// Temporal suggests a new run once a history passes 4 MiB.
	"continued-as-new": {spec: asleep, state: "discarded", steer: func(j *journey) {
		for range 3 {
			j.signalOnceAsleep("Retry 1", workflows.SignalRefresh, strings.Repeat("x", 1500<<10))
		}
		j.runID = ""
		j.signalOnceAsleep("Retry 1", workflows.SignalDiscard, nil)
	}},
}

// journey is one workflow on its path.
type journey struct {
	*enginetest.Engine
	t                 *testing.T
	workflowID, runID string
	// timer is the last one that awaitSleep saw.
	timer time.Time
}

func (j *journey) events(runID string) (all []*history.HistoryEvent) {
	for events := j.Temporal.GetWorkflowHistory(j.t.Context(), j.workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(j.t, err)
		all = append(all, event)
	}
	return all
}

// awaitSleep waits until the newest event is a new timer whose summary starts as given.
func (j *journey) awaitSleep(summary string) {
	for deadline := time.Now().Add(enginetest.Patience); ; time.Sleep(100 * time.Millisecond) {
		events := j.events(j.runID)
		last := events[len(events)-1]
		if at := last.GetEventTime().AsTime(); last.GetTimerStartedEventAttributes() != nil && at.After(j.timer) &&
			strings.HasPrefix(string(last.GetUserMetadata().GetSummary().GetData()), `"`+summary) {
			j.timer = at
			return
		}
		require.True(j.t, time.Now().Before(deadline), "no timer %q; the last event is %v", summary, last)
	}
}

func (j *journey) signalOnceAsleep(summary, name string, payload any) {
	j.awaitSleep(summary)
	require.NoError(j.t, j.Temporal.SignalWorkflow(j.t.Context(), j.workflowID, "", name, payload))
}

func (j *journey) setPaused(paused bool) {
	require.NoError(j.t, j.Store.SetPaused(j.t.Context(), "orders", paused, store.Change{Actor: "oncall"}))
}

// export leaves out what names this machine, and the padding that made a history large.
func (j *journey) export(runID string) []byte {
	events := j.events(runID)
	for _, event := range events {
		if task := event.GetWorkflowTaskScheduledEventAttributes(); task != nil {
			task.TaskQueue = &taskqueue.TaskQueue{Name: j.TaskQueue}
		}
		if task := event.GetWorkflowTaskCompletedEventAttributes(); task != nil {
			task.WorkerVersion = nil //nolint:staticcheck // the server still fills it in
		}
		if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == workflows.SignalRefresh {
			signal.Input = nil
		}
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&history.History{Events: events})
	require.NoError(j.t, err)
	return append(text, '\n')
}

func (p path) travel(t *testing.T) []byte {
	options := enginetest.New(t).Options
	options.Temporal.Identity = "reprise"
	j := &journey{Engine: enginetest.Open(t, options), t: t}
	p.spec.Name = "orders"
	orders := j.Add(p.spec, target.Handler(func(_ context.Context, m *reprise.Message) error {
		if m.Attempt == p.succeedsAt {
			return nil
		}
		return errors.New("card declined")
	}))
	if p.paused {
		j.setPaused(true)
		require.Eventually(t, func() bool { return orders.Hold() != "" }, enginetest.Patience, 20*time.Millisecond)
	}
	j.Fail(orders, "m", max(p.messages, 1))
	j.Go(j.RunDispatcher)
	enginetest.Await(j.Engine, 1, "select count(*) from reprise.cohorts where phase = 'started'")
	j.workflowID = enginetest.Value[string](j.Engine, "select workflow_id from reprise.cohorts")
	firstRun := j.Temporal.GetWorkflow(t.Context(), j.workflowID, "").GetRunID()
	j.runID = firstRun
	j.Go(func(ctx context.Context) error { return j.RunWorker(ctx, engine.WorkerOptions{}) })
	if p.steer != nil {
		p.steer(j)
	}

	ctx, cancel := context.WithTimeout(t.Context(), enginetest.Patience)
	defer cancel()
	var result workflows.RetryResult
	err := j.Temporal.GetWorkflow(ctx, j.workflowID, "").Get(ctx, &result)
	require.NoError(t, ctx.Err())
	require.Equal(t, p.state, result.State, err)
	require.Equal(t, j.runID == "", j.Temporal.GetWorkflow(ctx, j.workflowID, "").GetRunID() != firstRun, "whether it continued as new")
	return j.export(firstRun)
}

func TestEachPathRunsOnTheRealServerAndReplays(t *testing.T) {
	t.Parallel()
	for name, p := range paths {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text := p.travel(t)
			fresh := filepath.Join(t.TempDir(), "history.json")
			require.NoError(t, os.WriteFile(fresh, text, 0o600))
			require.NoError(t, replay(fresh, workflows.Retry))

			if *record != "" {
				kept := filepath.Join(histories, "retry-"+name+"."+*record+".json")
				if _, err := os.Stat(kept); err != nil {
					require.NoError(t, os.WriteFile(kept, text, 0o644))
				}
			}
			committed, err := filepath.Glob(filepath.Join(histories, "retry-"+name+".*.json"))
			require.NoError(t, err)
			require.NotEmpty(t, committed, "record this path with -record")
		})
	}
}
