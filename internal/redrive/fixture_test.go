package redrive_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/seen"
)

var (
	errDeclined = errors.New("card 4411 was declined")
	oncall      = store.Change{Actor: "oncall", Reason: "the fix is out"}
)

type call struct {
	id string
	at time.Time
}

// fixture is an engine with one route, named orders, whose handler records its calls.
type fixture struct {
	*enginetest.Engine
	t      *testing.T
	jobs   *redrive.Service
	orders *delivery.Route

	mu     sync.Mutex
	calls  []call
	answer func(id string) error
}

func prepare(t *testing.T, spec route.Spec) *fixture {
	t.Parallel()
	f := &fixture{t: t, answer: func(string) error { return nil }}
	f.open(enginetest.New(t), spec)
	return f
}

func (f *fixture) open(e *enginetest.Engine, spec route.Spec) {
	spec.Name = "orders"
	// Parking would otherwise start a workflow for each of a hundred messages, which no test here is about.
	spec.Cohort.Burst = 5
	f.Engine, f.jobs, f.orders = e, e.Jobs, e.Add(spec, target.Handler(f.handle))
}

// run is the whole service, until stop is called or the test ends.
func (f *fixture) run(rules ...redrive.Rule) (stop func()) {
	return f.Go(f.RunDispatcher,
		func(ctx context.Context) error {
			return f.RunWorker(ctx, engine.WorkerOptions{Jobs: true})
		},
		func(ctx context.Context) error { f.jobs.Run(ctx, rules); return nil })
}

func (f *fixture) handle(_ context.Context, m *reprise.Message) error {
	f.mu.Lock()
	f.calls = append(f.calls, call{m.ID, time.Now()})
	answer := f.answer
	f.mu.Unlock()
	return answer(m.ID)
}

func (f *fixture) answerWith(answer func(id string) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

func (f *fixture) seen() []call {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// timesSeen counts the calls for each message.
func (f *fixture) timesSeen() map[string]int {
	times := map[string]int{}
	for _, c := range f.seen() {
		times[c.id]++
	}
	return times
}

// busiestSecond is the most calls that fell within one second.
func (f *fixture) busiestSecond() (most int) {
	calls, first := f.seen(), 0
	for last, c := range calls {
		for c.at.Sub(calls[first].at) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

func numbered(prefix string, from, to int) (ids []string) {
	for i := from; i < to; i++ {
		ids = append(ids, fmt.Sprintf("%s-%d", prefix, i))
	}
	return ids
}

// park makes the dead letters prefix-0 and up.
func (f *fixture) park(prefix string, n int, why string, reason route.Reason) {
	var failures []intake.Failure
	for _, id := range numbered(prefix, 0, n) {
		failures = append(failures, intake.Failure{Message: reprise.Message{ID: id, Topic: "orders", Body: []byte("order " + id)}, Error: why, Park: reason})
	}
	_, err := f.Intake.Accept(f.t.Context(), f.orders, failures)
	require.NoError(f.t, err)
}

// preview selects every dead letter.
func (f *fixture) preview(options store.JobOptions) int64 {
	id, err := f.jobs.Create(f.t.Context(), store.NewJob{Options: options}, false, oncall)
	require.NoError(f.t, err)
	return id
}

func (f *fixture) start(options store.JobOptions) int64 {
	id := f.preview(options)
	f.steer(id, redrive.Start)
	return id
}

func (f *fixture) steer(id int64, action redrive.Action) {
	require.NoError(f.t, f.jobs.Steer(f.t.Context(), id, action, oncall))
}

func (f *fixture) await(id int64, condition func(view.Job) bool) (job view.Job) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(c *assert.CollectT) {
		var err error
		job, err = f.Store.Job(f.t.Context(), id)
		require.NoError(c, err)
		require.True(c, condition(job), "%s %+v: %s", job.State, job.Counts, job.Detail)
	}, enginetest.Patience, 25*time.Millisecond)
	return job
}

// settled waits until the job is in a state and none of its messages is in flight.
func (f *fixture) settled(id int64, state string) view.Job {
	f.t.Helper()
	return f.await(id, func(j view.Job) bool { return j.State == state && j.Counts.Running == 0 })
}

// results maps the IDs of a job's messages with a result to their details.
func (f *fixture) results(id int64, result string) map[string]string {
	page, err := f.Store.JobResults(f.t.Context(), id, result, view.Page{Limit: 1000})
	require.NoError(f.t, err)
	details := map[string]string{}
	for _, item := range page.Items {
		details[item.MessageID] = item.Detail
	}
	return details
}

func (f *fixture) count(from string) int {
	f.t.Helper()
	return enginetest.Value[int](f.Engine, seen.Count(from))
}

func withRate(rate float64) store.JobOptions {
	options := pace.Defaults()
	options.Rate = rate
	return options
}

func each(ids []string, detail string) map[string]string {
	details := map[string]string{}
	for _, id := range ids {
		details[id] = detail
	}
	return details
}
