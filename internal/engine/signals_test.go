package engine_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/workflows"
)

func TestPlainSignalFromTheTemporalCLIRedrivesAParkedMessage(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step, step)}, always(errDeclined))
	f.Fail(f.orders, "m", 1)
	f.await(1, "dead_letters where state = 'parked' and reason = 'exhausted' and cause = 'card <n> was declined'")
	id := enginetest.Value[string](f.Engine, "select workflow_id from seen.dead_letters")
	redrive := func() {
		f.eventually(func() bool {
			out, err := exec.Command("temporal", "workflow", "signal", "--name", "redrive", "--workflow-id", id,
				"--address", f.Options.Temporal.HostPort, "--namespace", f.Namespace).CombinedOutput()
			// A loaded server refuses the signal like this, and the CLI does not try again.
			return !strings.Contains(string(out), "Workflow is busy") && assert.NoError(t, err, string(out))
		})
	}

	redrive()
	f.await(1, "dead_letters where state = 'parked' and reason = 'redrive_failed' and attempts = 4")
	f.signal(id, "redrive", workflows.SignalPayload{NewRound: true, Actor: "oncall"})
	f.await(1, "dead_letters where state = 'parked' and reason = 'exhausted' and attempts = 7")
	f.set(always(nil))
	redrive()

	require.Equal(t, "succeeded", f.result(id).State)
	require.Equal(t, 1, f.count("dead_letters where state = 'resolved' and redrives = 3 and attempts = 8"))
	require.Equal(t, "temporal-signal oncall temporal-signal", enginetest.Value[string](f.Engine,
		"select string_agg(actor, ' ' order by id) from reprise.audit where action = 'redrive' and messages = '{1}'"))
}

func TestSignalsActOnAWaitingMessage(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(time.Hour, time.Hour)}, always(errDeclined))
	f.Fail(f.orders, "m", 1)
	id := f.workflow()

	f.signal(id, "redrive", nil)
	f.await(1, "backlog where attempts = 2 and retry = 2")
	f.signal(id, "discard", []int{1})
	f.signal(id, "redrive", workflows.SignalPayload{MessageID: "another"})
	f.await(2, "audit")
	require.Equal(t, 1, f.count("backlog where attempts = 2"), "an unreadable signal and one for another message change nothing")
	f.signal(id, "park", nil)
	f.await(1, "dead_letters where state = 'parked' and reason = 'operator' and error = 'card 4411 was declined'")
	f.signal(id, "discard", "refunded by hand")

	require.Equal(t, "discarded", f.result(id).State)
	require.Equal(t, 1, f.count("dead_letters where state = 'discarded' and note = 'refunded by hand'"))
	require.Equal(t, 1, f.total())
}

func TestSignalCanPickOneMemberOfACohort(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Policy{}.WithMaxRetries(0), Cohort: route.Cohort{Burst: 1}}, always(nil))
	require.Equal(t, intake.Parked, f.Fail(f.orders, "m", 5)[0].Status)
	id := f.workflow()
	for workflow, want := range map[string]int64{id: 5, "another": 0} {
		parked, err := f.Store.CountDeadLetters(t.Context(), store.Filter{Workflow: workflow})
		require.NoError(t, err)
		require.Equal(t, want, parked)
	}

	f.signal(id, "redrive", workflows.SignalPayload{MessageID: "m-3"})
	f.await(1, "dead_letters where state = 'resolved'")
	require.Equal(t, 1, f.total())
	require.Len(t, f.of("m-3"), 1)
	f.signal(id, "redrive", nil)
	require.Equal(t, "finished", f.result(id).State)
	require.Equal(t, 5, f.total())
}

func TestSignalThatArrivesAsTheWorkflowClosesIsObeyed(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Policy{}.WithMaxRetries(0)}, always(nil))
	f.Fail(f.orders, "m", 1)
	cohort := f.assign()
	env := f.skippingTime()
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		if info.ActivityType.Name == workflows.InspectActivity {
			env.SignalWorkflow("redrive", nil)
		}
	})

	env.ExecuteWorkflow(workflows.RetryWorkflow, workflows.RetryInput{Cohort: cohort,
		Status: workflows.Status{Parked: 1}, Lease: time.Minute, ParkedWait: 72 * time.Hour})

	var result workflows.RetryResult
	require.NoError(t, env.GetWorkflowResult(&result))
	require.Equal(t, "succeeded", result.State)
	require.Equal(t, 1, f.count("dead_letters where state = 'resolved'"))
}

func TestMessagesOfAnEndedWorkflowAreParkedWithThatReason(t *testing.T) {
	for why, end := range map[string]func(f *fixture, id string) error{
		"its workflow was terminated": func(f *fixture, id string) error {
			return f.Temporal.TerminateWorkflow(f.t.Context(), id, "", "by an operator")
		},
		"its workflow was cancelled": func(f *fixture, id string) error { return f.Temporal.CancelWorkflow(f.t.Context(), id, "") },
	} {
		t.Run(why, func(t *testing.T) {
			f := start(t, route.Spec{Policy: reprise.Schedule(time.Hour), Cohort: route.Cohort{Burst: 1}}, always(nil))
			f.Fail(f.orders, "m", 3)
			require.NoError(t, end(f, f.workflow()))

			f.await(3, "dead_letters where state = 'parked' and reason = 'workflow_ended' and cause = '"+why+"' and error like '%first delivery failed'")
			require.Zero(t, f.count("backlog")+f.count("cohorts")+f.total())
		})
	}
}

func TestTemporalShowsTheRetryButNeverTheBody(t *testing.T) {
	const body = `{"card":"secret-card-number","holder":"secret-holder"}`
	f := prepare(t, route.Spec{Policy: reprise.Schedule(step, time.Hour)}, func(_ context.Context, m *reprise.Message) error {
		panic(`cannot charge "secret-holder": ` + string(m.Body))
	})
	f.Start(engine.WorkerOptions{})
	messageID := f.TaskQueue + "-id"
	_, err := f.Intake.Accept(t.Context(), f.orders, []intake.Failure{{Message: reprise.Message{ID: messageID, Body: []byte(body)}, Error: "rejected " + body}})
	require.NoError(t, err)
	id := f.workflow()

	f.eventually(func() bool {
		found, err := f.Temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: "RepriseRoute = 'orders' AND RepriseMessageId = '" + messageID +
			"' AND RepriseState = 'waiting' AND RepriseRetry = 2 AND RepriseCause = 'panic: cannot charge <value>: <body>' AND RepriseNextAttempt > '" +
			time.Now().Add(50*time.Minute).UTC().Format(time.RFC3339) + "'"})
		return err == nil && found.GetCount() == 1
	})
	history := f.history(id)
	require.Contains(t, history, "Retry 2 of 2 in ")
	require.NotContains(t, history, "secret-")
}

func TestDiscardSignalStopsACohortInMidPass(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step), Rate: 2, Lease: 4 * time.Second, Cohort: route.Cohort{Burst: 1}}, always(nil))
	f.Fail(f.orders, "m", 1000)
	f.eventually(func() bool { return f.total() > 0 })
	id := f.workflow()

	f.signal(id, "discard", nil)

	require.Equal(t, "finished", f.result(id).State)
	require.Equal(t, 1000-f.total(), f.count("dead_letters where state = 'discarded'"))
	require.Equal(t, f.total(), f.count("attempts where outcome = 'succeeded'"))
}

func TestTimeWithoutAWorkerCountsTowardTheFirstWait(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(time.Hour)}, always(nil))
	f.Go(f.RunDispatcher)
	f.Fail(f.orders, "m", 1)
	id := f.workflow()
	time.Sleep(2 * time.Second)
	f.Start(engine.WorkerOptions{})

	for events := f.Temporal.GetWorkflowHistory(t.Context(), id, "", true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); ; {
		require.True(t, events.HasNext())
		event, err := events.Next()
		require.NoError(t, err)
		if timer := event.GetTimerStartedEventAttributes(); timer != nil {
			require.LessOrEqual(t, timer.GetStartToFireTimeout().AsDuration(), time.Hour-2*time.Second)
			return
		}
	}
}

func TestAParkSignalCoversEveryMemberWhileOneIsSlow(t *testing.T) {
	release := make(chan struct{})
	f := start(t, route.Spec{Policy: reprise.Schedule(step).WithMaxRetries(10_000), Timeout: time.Hour, Cohort: route.Cohort{Burst: 1}},
		func(_ context.Context, m *reprise.Message) error {
			if m.ID == "m-7" {
				<-release
			}
			return errDeclined
		})
	f.Fail(f.orders, "m", 40)
	id := f.workflow()
	f.eventually(func() bool { return len(f.of("m-0")) >= 2 })

	f.signal(id, "park", nil)
	close(release)

	f.await(40, "dead_letters where state = 'parked' and reason = 'operator'")
	require.Equal(t, f.total(), f.count("attempts where number > 1"))
}

func TestASignalStartsANewRoundUnderTheNewestPolicy(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step)}, always(errDeclined))
	f.Fail(f.orders, "m", 1)
	id := f.workflow()
	f.await(1, "dead_letters where reason = 'exhausted' and attempts = 2")
	changed := route.Spec{Name: "orders", Policy: reprise.Schedule(step, step, step, time.Hour)}
	_, err := f.ReplaceRoute(t.Context(), engine.Setup{Spec: changed, Target: target.Handler(f.handle)})
	require.NoError(t, err)

	f.signal(id, "redrive", workflows.SignalPayload{NewRound: true})

	f.await(1, "backlog where retry = 4 and attempts = 6 and due_at > now() + '50 minutes'")
	f.eventually(func() bool { return strings.Contains(f.history(id), "Retry 4 of 4 in ") })
}
