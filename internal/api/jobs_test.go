package api_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
)

// move does what a job's workflow would. No attempt follows, so released messages stay in the ledger.
func (d dlq) move(job view.Job) view.Job {
	d.t.Helper()
	_, err := d.jobs.Move(d.t.Context(), job.ID, job.WorkflowID)
	require.NoError(d.t, err)
	return as[view.Job](d.get(jobPath(job, "")))
}

func jobPath(job view.Job, rest string) string { return fmt.Sprintf("/v1/jobs/%d%s", job.ID, rest) }

func TestAJobIsSteeredWithoutWorkersOrTemporal(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	for i := range 20 {
		d.add(seed{id: fmt.Sprint("M", i), err: "timeout"})
	}
	d.add(seed{id: "rare", err: "no such account"}, seed{id: "other", route: "billing", err: "timeout"})

	job := as[view.Job](d.post("/v1/jobs", `{"all": true, "canary": 6, "reason": "fixed"}`))
	require.Equal(t, view.JobPreview, job.State)
	require.Equal(t, view.JobCounts{Total: 22, Pending: 22}, job.Counts)
	require.Len(t, job.Causes, 3)
	require.Equal(t, view.Cause{ID: job.Causes[0].ID, Cause: "timeout", Route: "orders", Count: 20, SampleID: 20, SampleError: "timeout"},
		withoutTimes(job.Causes[0]))
	d.post(jobPath(job, "/pause"), `{}`).refused(http.StatusConflict, "preview")

	job = d.move(as[view.Job](d.post(jobPath(job, "/start"), `{}`)))
	require.Equal(t, view.JobCanary, job.State)
	canary := d.found(retries, view.Filter{})
	require.Len(t, canary, 6)
	require.Subset(t, canary, []string{"rare", "other"}, "the canary covers the routes and causes")

	paused := as[view.Job](d.post(jobPath(job, "/pause"), `{"reason": "not now"}`))
	require.Equal(t, view.JobCounts{Total: 22, Pending: 22}, paused.Counts)
	require.Empty(t, d.found(retries, view.Filter{}))
	require.EqualValues(t, 22, d.count(deadLetters, view.Filter{}))

	resumed := as[view.Job](d.post(jobPath(job, "/resume"), `{}`))
	require.Zero(t, d.move(job).Counts.Running, "the earlier workflow no longer moves the job")
	require.EqualValues(t, 6, d.move(resumed).Counts.Running)
	require.Len(t, as[view.JobResults](d.get(jobPath(job, "/results?result=running"))).Items, 6)

	for range 2 {
		require.Equal(t, view.JobCancelled, as[view.Job](d.post(jobPath(job, "/cancel"), `{}`)).State)
	}
	require.EqualValues(t, 22, d.count(deadLetters, view.Filter{}))
	d.post(jobPath(job, "/resume"), `{}`).refused(http.StatusConflict, "cancelled")

	var actions []string
	for _, entry := range as[view.Audit](d.get(fmt.Sprint("/v1/audit?job=", job.ID))).Items {
		actions = append(actions, entry.Action)
	}
	require.Equal(t, []string{"cancel_job", "redrive", "resume_job", "pause_job", "redrive", "start_job", "preview_job"}, actions)
}

func withoutTimes(c view.Cause) view.Cause {
	c.FirstSeen, c.LastSeen = time.Time{}, time.Time{}
	return c
}

func TestAJobSkipsWhatAnotherJobHasTaken(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"}, seed{id: "B"})
	first := as[view.Job](d.post("/v1/jobs", `{"all": true, "start": true}`))
	second := as[view.Job](d.post("/v1/jobs", `{"all": true, "start": true}`))
	d.move(first)
	// One of them fails again and is parked, which does not make it the second job's.
	as[view.BulkResult](d.post(retries+"/park", `{"filter": {"ids": ["A"]}}`))

	second = d.move(d.move(second))
	require.Equal(t, view.JobFinished, second.State)
	require.Equal(t, view.JobCounts{Total: 2, Skipped: 2}, second.Counts)
	page := as[view.JobResults](d.get(jobPath(second, "/results?limit=1")))
	rest := as[view.JobResults](d.get(jobPath(second, "/results?cursor="+page.Next)))
	for _, result := range append(page.Items, rest.Items...) {
		require.Equal(t, fmt.Sprintf("taken by job %d meanwhile", first.ID), result.Detail)
	}
	require.Equal(t, []string{"B", "A"}, []string{page.Items[0].MessageID, rest.Items[0].MessageID})
	require.Equal(t, view.JobCounts{Total: 2, Running: 1, Failed: 1}, d.move(first).Counts)
}

func TestAJobThatCannotBeMeantIsRefused(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"})
	for request, because := range map[string]string{
		`{}`:                                              "all",
		`{"filter": {"route": "billing"}}`:                "nothing to redrive",
		`{"filter": {"error": "nul \u0000"}}`:             "nothing to redrive",
		`{"all": true, "rate": 1e-9}`:                     "rate must be",
		`{"all": true, "canary": 5000}`:                   "canary",
		`{"all": true, "stop_ratio": 50}`:                 "stop_ratio",
		`{"all": true, "filter": {"state": "discarded"}}`: "only to parked",
	} {
		d.post("/v1/jobs", request).refused(http.StatusUnprocessableEntity, because)
	}
	require.Empty(t, as[view.Jobs](d.get("/v1/jobs")).Items)
	d.get("/v1/jobs/7/results").refused(http.StatusNotFound, "job 7 not found")
}

func TestOldJobsExpireButNotThoseAtWork(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"})
	create := func(request string, actions ...string) view.Job {
		job := as[view.Job](d.post("/v1/jobs", request))
		for _, action := range actions {
			job = as[view.Job](d.post(jobPath(job, action), `{}`))
		}
		return job
	}
	preview, cancelled := create(`{"all": true}`), create(`{"all": true}`, "/start", "/cancel")
	running, paused := create(`{"all": true}`, "/start"), create(`{"all": true}`, "/start", "/pause")
	left := func(previews, others time.Duration) (ids []int64) {
		require.NoError(t, d.store.ExpireJobs(t.Context(), previews, others))
		for _, job := range as[view.Jobs](d.get("/v1/jobs")).Items {
			ids = append(ids, job.ID)
		}
		return ids
	}
	require.Equal(t, []int64{paused.ID, running.ID, cancelled.ID, preview.ID}, left(time.Hour, time.Hour))
	require.Equal(t, []int64{paused.ID, running.ID, cancelled.ID}, left(0, time.Hour))
	require.Equal(t, []int64{paused.ID, running.ID}, left(0, 0))
	var items int
	require.NoError(t, d.db.QueryRow(t.Context(), `select count(*) from reprise.job_items`).Scan(&items))
	require.Equal(t, 2, items)
}
