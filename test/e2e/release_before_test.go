package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

func (u *upgrade) leaveFinishedMessages() {
	u.publish("done-at-once")
	u.awaitSuccess("done-at-once")
	u.submit("orders", "done-on-retry")
	u.awaitState("done", "done-on-retry")

	u.park("orders", "resolved")
	u.function.setAnswer(succeed)
	u.awaitJob(u.redrive(view.JobOptions{}, "resolved"), view.JobFinished)
	u.function.setAnswer(answerByName)
}

func (u *upgrade) leaveDeadLetters() {
	u.park("orders", "parked", "discarded", "edited")
	u.publish("parked-from-topic")
	u.Eventually("parked-from-topic is parked", func() bool {
		return succeeds(u.Client().CountDeadLetters(u.Context(), view.Filter{MessageID: "parked-from-topic"}))(u.t) == 1
	})
	u.runRelease("dlq", "discard", "discarded", "--reason", "refunded")
	u.runRelease("dlq", "edit", "edited", "--body", "corrected", "--reason", "wrong account")
}

// publishKeyed sends a message whose body is also its key, and waits until the route has dealt with it.
func (u *upgrade) publishKeyed(id, tag, body string) {
	u.broker.Publish(u.t, rocketmq.Message{ID: id, Topic: u.keyed.Topic, Tag: tag, Keys: []string{body}, Body: []byte(body)})
	u.broker.AwaitLag(u.t, u.keyed, 0)
}

func (u *upgrade) leaveBusinessKeys() {
	u.publishKeyed("first", "paid", "done-under-a-key")
	u.publishKeyed("second", "paid", "parked-under-a-key")
}

func (u *upgrade) leaveHandBacks() {
	u.submit("java", "handed-back-by-retry")
	u.awaitState("done", "handed-back-by-retry")
	u.park("java", "handed-back-by-redrive")
	u.awaitJob(u.redrive(view.JobOptions{}, "handed-back-by-redrive"), view.JobFinished)
	u.awaitState("handed_back", "handed-back-by-redrive")
}

func (u *upgrade) leaveJobs() {
	u.park("orders", "in-preview")
	preview := wire.JobRequest{Filter: view.Filter{MessageID: "in-preview"}}
	u.jobs[view.JobPreview] = succeeds(u.Client().CreateJob(u.Context(), preview))(u.t).ID

	u.park("bulk", slices.Concat(failedCanary, halfRedriven)...)
	u.jobs[view.JobStopped] = u.redrive(view.JobOptions{Canary: new(2)}, failedCanary...)
	u.awaitJob(u.jobs[view.JobStopped], view.JobStopped)

	// The first delivery waits for the pause, so that the job cannot finish before it.
	var reached atomic.Bool
	paused, proceed := context.WithCancel(u.t.Context())
	defer proceed()
	u.function.setAnswer(func(body string) (int, string) {
		reached.Store(true)
		<-paused.Done()
		return succeed(body)
	})
	id := u.redrive(view.JobOptions{Canary: new(0), Rate: 5}, halfRedriven...)
	u.Eventually("the job delivers", reached.Load)
	u.runRelease("jobs", "pause", fmt.Sprint(id))
	proceed()
	counts := u.awaitJob(id, view.JobPaused)
	require.Positive(u.t, counts.Resolved)
	require.Positive(u.t, counts.Pending)
	u.jobs[view.JobPaused] = id
	u.function.setAnswer(answerByName)
}

func (u *upgrade) leaveWorkOnThePausedRoute() {
	u.submit("paused", "held")
	u.jobs[view.JobRunning] = u.redrive(view.JobOptions{}, "in-running-job")
	u.Eventually("the job waits for the route", func() bool {
		job := succeeds(u.Client().Job(u.Context(), u.jobs[view.JobRunning]))(u.t)
		return strings.Contains(job.Detail, "paused")
	})
}

// leaveSleepers leaves short timers, which fire by themselves after the upgrade, and one of an hour.
func (u *upgrade) leaveSleepers() {
	u.submit("orders", "asleep-for-an-hour")
	u.submit("single", "asleep-alone")
	u.submit("storm", sleepingCohort...)
	for _, id := range append([]string{"asleep-for-an-hour", "asleep-alone"}, sleepingCohort...) {
		u.Eventually(id+" has failed a retry", func() bool { return u.message(id).Attempts > 1 })
	}
	require.Contains(u.t, u.message("asleep-alone").WorkflowID, ":asleep-alone:")
	require.Contains(u.t, u.message(sleepingCohort[0]).WorkflowID, ":cohort:")
}
