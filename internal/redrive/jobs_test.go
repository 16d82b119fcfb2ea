package redrive_test

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func TestAJobReportsEachMessageByItsHandlersAnswer(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 100, "timeout", route.Exhausted)
	job := f.preview(pace.Defaults())
	discarded := numbered("m", 40, 45)
	_, err := f.Store.Discard(t.Context(), store.Filter{IDs: discarded}, store.Change{Actor: "support", Reason: "refunded"})
	require.NoError(t, err)
	// The worst place for the ten that fail again is the front of the canary.
	var calls atomic.Int32
	f.answerWith(func(string) error {
		if calls.Add(1) <= 10 {
			return errDeclined
		}
		return nil
	})
	f.run()
	f.steer(job, redrive.Start)

	require.Equal(t, view.JobCounts{Total: 100, Resolved: 85, Failed: 10, Skipped: 5}, f.settled(job, view.JobFinished).Counts)
	require.Equal(t, each(discarded, "discarded meanwhile: refunded"), f.results(job, view.ResultSkipped))
	failed := f.results(job, view.ResultFailed)
	require.Len(t, failed, 10)
	for id, detail := range failed {
		require.Equal(t, errDeclined.Error(), detail)
		require.Equal(t, "parked", enginetest.Value[string](f.Engine,
			`select state from seen.dead_letters join reprise.messages using (id) where message_id = $1`, id))
	}
	require.Len(t, f.seen(), 95)
	require.Equal(t, 85, f.count("dead_letters where state = 'resolved'"))
	require.Equal(t, 95, f.count("audit, unnest(messages) where action = 'redrive' and actor = 'oncall' and reason = 'the fix is out'"))
}

func TestAFailedCanaryLeavesTheRestUntouched(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 10_000, "timeout", route.Exhausted)
	f.answerWith(func(string) error { return errDeclined })
	f.run()
	job := f.start(pace.Defaults())

	stopped := f.settled(job, view.JobStopped)
	require.Equal(t, "the canary failed: 12 of 12 messages failed again", stopped.Detail)
	require.NoError(t, f.Temporal.GetWorkflow(t.Context(), stopped.WorkflowID, "").Get(t.Context(), nil))
	require.Len(t, f.seen(), 12)
	require.Equal(t, 9988, f.count("dead_letters where state = 'parked' and generation = 1"))
	require.Equal(t, 1, f.count("audit where action = 'stop_job' and reason like 'the canary failed%'"))

	f.answerWith(func(string) error { return nil })
	f.steer(job, redrive.Resume)
	require.Equal(t, view.JobCounts{Total: 10_000, Resolved: 9988, Failed: 12}, f.settled(job, view.JobFinished).Counts)
	require.Len(t, f.seen(), 10_000)
	// The workflows that parked the messages have lost them, and close.
	enginetest.Await(f.Engine, 0, `select count(*) from reprise.cohorts c
		where not exists (select from seen.dead_letters where cohort = c.id and state = 'parked')`)
}

func TestACanaryStopsWhileItsTargetIsStillDown(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 40, "timeout", route.Exhausted)
	f.answerWith(func(string) error { return target.Mark(errDeclined, target.ErrUnreachable) })
	f.run()
	job := f.start(pace.Defaults())

	stopped := f.settled(job, view.JobStopped)
	require.Equal(t, "the canary failed: the target of route orders is still unreachable", stopped.Detail)
	require.LessOrEqual(t, len(f.timesSeen()), 12)
	require.Equal(t, 40, f.count("dead_letters where state = 'parked'"))

	f.answerWith(func(string) error { return nil })
	f.steer(job, redrive.Resume)
	require.Equal(t, stopped.Counts.Pending, f.settled(job, view.JobFinished).Counts.Resolved)
}

func TestAJobStopsWhenFailuresClimbLater(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 5000, "timeout", route.Exhausted)
	var calls atomic.Int32
	f.answerWith(func(string) error {
		if calls.Add(1) > 200 {
			return errDeclined
		}
		return nil
	})
	f.run()
	job := f.settled(f.start(pace.Defaults()), view.JobStopped)
	require.Contains(t, job.Detail, "failures climbed")
	require.EqualValues(t, 200, job.Counts.Resolved)
	require.Greater(t, job.Counts.Pending, int64(3000))
	require.EqualValues(t, job.Counts.Pending, f.count("dead_letters where state = 'parked' and redrives = 0"))
}

func TestAFrozenSelectionSurvivesARestartAndACancel(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("early", 5000, "timeout", route.Exhausted)
	job := f.preview(withRate(200))
	f.park("late", 500, "timeout", route.Exhausted)
	stop := f.run()
	f.steer(job, redrive.Start)
	f.await(job, func(j view.Job) bool { return j.Counts.Resolved > 200 })
	stop()

	before := len(f.seen())
	f.open(enginetest.Open(t, f.Options), route.Spec{})
	f.run()
	f.await(job, func(j view.Job) bool { return j.Counts.Resolved > int64(before)+300 })
	f.steer(job, redrive.Cancel)

	counts := f.settled(job, view.JobCancelled).Counts
	resolved := int64(len(f.seen()))
	require.Equal(t, view.JobCounts{Total: 5000, Resolved: resolved, Pending: 5000 - resolved}, counts)
	require.Positive(t, counts.Pending)
	for id, times := range f.timesSeen() {
		require.True(t, strings.HasPrefix(id, "early") && times == 1, "%s was delivered %d times", id, times)
	}
	require.EqualValues(t, counts.Pending+500, f.count("dead_letters where state = 'parked' and redrives = 0"))
	require.Zero(t, f.count("backlog"))
	require.LessOrEqual(t, f.busiestSecond(), 400)
}

func TestALiveRetryDoesNotWaitForAJob(t *testing.T) {
	f := prepare(t, route.Spec{Concurrency: 2, Policy: reprise.Schedule(100 * time.Millisecond)})
	f.park("m", 3000, "timeout", route.Exhausted)
	f.answerWith(func(string) error { time.Sleep(50 * time.Millisecond); return nil })
	f.run()
	job := f.await(f.start(pace.Defaults()), func(j view.Job) bool { return j.Counts.Resolved > 50 })
	f.Fail(f.orders, "live", 1)
	require.Eventually(t, func() bool { return f.timesSeen()["live-0"] == 1 }, enginetest.Patience, 25*time.Millisecond)

	f.steer(job.ID, redrive.Pause)
	require.Greater(t, f.settled(job.ID, view.JobPaused).Counts.Pending, int64(1500))
}

func TestAJobOutlivesItsWorkflow(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 60, "timeout", route.Exhausted)
	f.run()
	job := f.await(f.start(withRate(20)), func(j view.Job) bool { return j.Counts.Resolved > 0 })
	require.NoError(t, f.Temporal.TerminateWorkflow(t.Context(), job.WorkflowID, "", "by mistake"))
	terminated := f.Temporal.GetWorkflow(t.Context(), job.WorkflowID, "").GetRunID()
	// The step that was under way finds out only with its next heartbeat, so keep it from finishing the job.
	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", true, oncall))
	require.Eventually(t, func() bool {
		return f.Temporal.GetWorkflow(t.Context(), job.WorkflowID, "").GetRunID() != terminated
	}, enginetest.Patience, 200*time.Millisecond)
	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", false, oncall))

	require.Equal(t, view.JobCounts{Total: 60, Resolved: 60}, f.settled(job.ID, view.JobFinished).Counts)
	require.Len(t, f.seen(), 60)
}

func TestAJobOfOneMessageIsOneActivity(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 1, "password hunter2 was refused", route.Exhausted)
	f.answerWith(func(string) error { return errDeclined })
	f.run()
	job := f.settled(f.start(pace.Defaults()), view.JobFinished)
	require.NoError(t, f.Temporal.GetWorkflow(t.Context(), job.WorkflowID, "").Get(t.Context(), nil))

	activities, timers := 0, 0
	for history := f.Temporal.GetWorkflowHistory(t.Context(), job.WorkflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); history.HasNext(); {
		event, err := history.Next()
		require.NoError(t, err)
		require.NotRegexp(t, "hunter2|declined|order m-0", event.String())
		switch event.GetEventType() {
		case enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
			activities++
		case enums.EVENT_TYPE_TIMER_STARTED:
			timers++
		default:
		}
	}
	// On a loaded machine the attempt can take long enough for a timer.
	require.Equal(t, 1, activities-timers)
}

func TestAJobSaysThatItsRouteIsPausedAndWaits(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 200, "timeout", route.Exhausted)
	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", true, oncall))
	f.open(enginetest.Open(t, f.Options), route.Spec{})
	f.run()
	job := f.await(f.start(pace.Defaults()), func(j view.Job) bool { return strings.Contains(j.Detail, "route orders is paused") })
	require.Equal(t, view.JobCounts{Total: 200, Pending: 199, Running: 1}, job.Counts)

	require.NoError(t, f.Store.SetPaused(t.Context(), "orders", false, oncall))
	require.EqualValues(t, 200, f.settled(job.ID, view.JobFinished).Counts.Resolved)
}

func TestANewRoundIsJudgedByItsFirstTryAndReportedByItsLast(t *testing.T) {
	f := prepare(t, route.Spec{Policy: reprise.Schedule(time.Hour)})
	f.park("m", 30, "timeout", route.Exhausted)
	f.answerWith(func(string) error { return errDeclined })
	f.run()
	options := pace.Defaults()
	options.NewRound = true
	job := f.await(f.start(options), func(j view.Job) bool { return j.State == view.JobStopped })
	require.Equal(t, view.JobCounts{Total: 30, Pending: 18, Running: 12}, job.Counts)

	f.answerWith(func(string) error { return nil })
	_, err := f.Store.RetryNow(t.Context(), store.Filter{}, oncall)
	require.NoError(t, err)
	require.Equal(t, view.JobCounts{Total: 30, Pending: 18, Resolved: 12}, f.settled(job.ID, view.JobStopped).Counts)
}

// giveBack does what draining the group's dead letters does when hand-backs have failed there.
func (f *fixture) giveBack(ids []string) {
	var returns []intake.Return
	for _, id := range ids {
		stamp := target.Stamp{Attempt: 2}
		require.NoError(f.t, f.DB.QueryRow(f.t.Context(), `select id, dedupe_key from reprise.messages where message_id = $1`, id).
			Scan(&stamp.Record, (*[16]byte)(&stamp.Key)))
		returns = append(returns, intake.Return{Stamp: stamp, Failure: intake.Failure{Message: reprise.Message{ID: id}, Error: "failed in the group"}})
	}
	require.NoError(f.t, f.Intake.Return(f.t.Context(), f.orders, returns))
}

func TestHandBacksThatReturnCountAsFailures(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 50, "timeout", route.Exhausted)
	f.answerWith(func(string) error { return target.ErrHandedBack })
	f.run()
	options := pace.Defaults()
	options.ReturnWait = time.Hour
	job := f.await(f.start(options), func(j view.Job) bool { return strings.Contains(j.Detail, "whether it returns") })
	require.Equal(t, view.JobCounts{Total: 50, Pending: 38, HandedBack: 12}, job.Counts)
	f.giveBack(slices.Collect(maps.Keys(f.timesSeen())))
	require.Equal(t, view.JobCounts{Total: 50, Pending: 38, Failed: 12}, f.settled(job.ID, view.JobStopped).Counts)

	f.steer(job.ID, redrive.Cancel)
	f.park("late", 30, "refused", route.Exhausted)
	options.ReturnWait = time.Second
	second, err := f.jobs.Create(t.Context(), store.NewJob{Filter: store.Filter{Error: "refused"}, Options: options}, true, oncall)
	require.NoError(t, err)
	require.EqualValues(t, 30, f.settled(second, view.JobFinished).Counts.HandedBack)
	f.giveBack([]string{"late-7"})
	require.Equal(t, view.JobCounts{Total: 30, HandedBack: 29, Failed: 1}, f.settled(second, view.JobFinished).Counts)
	require.Equal(t, map[string]string{"late-7": "failed in the group"}, f.results(second, view.ResultFailed))
}
