package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// readPages returns every value that the API shows of the installation, by its page and its place in the JSON.
func (u *upgrade) readPages() map[string]string {
	pages := []string{
		"overview", "audit?limit=1000", "jobs", "retries?limit=1000", "retries/count",
		"dead-letters?limit=1000", "dead-letters/count", "dead-letters/causes", "messages/parked-from-topic",
		"dead-letters?limit=1000&state=resolved", "dead-letters?limit=1000&state=discarded",
	}
	for id := range u.submitted {
		pages = append(pages, "messages/"+id)
	}
	for _, id := range u.jobs {
		pages = append(pages, fmt.Sprintf("jobs/%d", id), fmt.Sprintf("jobs/%d/results", id))
	}
	values := map[string]string{}
	for _, page := range pages {
		response, err := http.Get(u.URL + "/v1/" + page)
		require.NoError(u.t, err)
		decoder := json.NewDecoder(response.Body)
		decoder.UseNumber()
		var content any
		require.NoError(u.t, errors.Join(decoder.Decode(&content), response.Body.Close()), page)
		require.Equal(u.t, http.StatusOK, response.StatusCode, "%s: %v", page, content)
		flattenJSON(values, page+" ", content)
	}
	delete(values, "overview .now")
	return values
}

func flattenJSON(values map[string]string, place string, content any) {
	switch content := content.(type) {
	case map[string]any:
		for name, field := range content {
			flattenJSON(values, place+"."+name, field)
		}
	case []any:
		values[place+".length"] = fmt.Sprint(len(content))
		for i, item := range content {
			flattenJSON(values, fmt.Sprintf("%s[%d]", place, i), item)
		}
	default:
		values[place] = fmt.Sprint(content)
	}
}

// withIntendedChanges turns what the release showed into what must be shown now. The release called a message
// done once a scheduled retry had handed it back, although no consumer had handled it yet.
func withIntendedChanges(before map[string]string) map[string]string {
	want := maps.Clone(before)
	want["messages/handed-back-by-retry .state"] = "handed_back"
	// A running item's result named the workflow that had parked the message, and now names the one that has it.
	want["jobs/1/results .items[0].workflow_id"] = before["messages/in-running-job .workflow_id"]
	for place, value := range before {
		route, isName := strings.CutSuffix(place, ".name")
		if isName && value == "java" && strings.HasPrefix(route, "overview .routes") {
			want[route+".handed_back"] = "2"
		}
	}
	return want
}

// checkPagesKept allows new fields, but no change to one that the release showed.
func (u *upgrade) checkPagesKept(want map[string]string) {
	got := u.readPages()
	var changes []string
	for _, place := range slices.Sorted(maps.Keys(want)) {
		if got[place] != want[place] {
			changes = append(changes, fmt.Sprintf("%s is %q, and should be %q", place, got[place], want[place]))
		}
	}
	if len(changes) > 0 {
		u.t.Errorf("%d of %d values are wrong after the upgrade:\n%s", len(changes), len(want), strings.Join(changes, "\n"))
	}
	original := succeeds(u.Client().Body(u.Context(), u.message("edited").ID, 1))(u.t)
	assert.Equal(u.t, "edited", string(original))
}

func (u *upgrade) checkDuplicatesAreSuppressed() {
	for id, route := range maps.Clone(u.submitted) {
		assert.Equal(u.t, 1, u.submit(route, id).Duplicates, "%s was taken again", id)
	}
	u.publish("done-at-once")
	u.publish("parked-from-topic")
	// The topic has one queue, so the route has read both by the time it delivers this one.
	u.publish("new")
	u.awaitSuccess("new")
	u.broker.AwaitLag(u.t, u.orders, 0)
	require.Equal(u.t, 1, u.function.successes("done-at-once"))
	require.Zero(u.t, u.function.successes("parked-from-topic"))
}

func (u *upgrade) checkBusinessKeysHold() {
	u.publishKeyed("resent-first", "paid", "done-under-a-key")
	u.publishKeyed("resent-second", "paid", "parked-under-a-key")
	require.Equal(u.t, 1, u.function.successes("done-under-a-key"))
	require.Zero(u.t, u.function.successes("parked-under-a-key"))
	// The stored message shows that this one has another tag.
	u.publishKeyed("refund", "refunded", "parked-under-a-key")
	require.Equal(u.t, 1, u.function.successes("parked-under-a-key"))
}

func (u *upgrade) checkSleepersWake() {
	u.awaitSuccess(sleepingCohort...)
	u.awaitSuccess("asleep-alone", "no-worker-yet")
	require.Zero(u.t, u.function.successes("asleep-for-an-hour"), "its wait was cut short")
	u.MustRun("retries", "now", "asleep-for-an-hour")

	for _, id := range []string{"asleep-alone", "asleep-for-an-hour", "no-worker-yet", sleepingCohort[0]} {
		u.awaitState("done", id)
		history := u.message(id).History
		for i, attempt := range history {
			require.Equal(u.t, i+1, attempt.Number, id)
			require.Equal(u.t, i == len(history)-1, attempt.Outcome == "succeeded", "%s: %+v", id, attempt)
		}
		// Had the release's workflow broken, a new one might have delivered in its place.
		u.requireWorkflowCompletes(id)
	}
}

// requireWorkflowCompletes waits for the workflow that the release gave the message.
func (u *upgrade) requireWorkflowCompletes(id string) {
	u.t.Helper()
	require.NoError(u.t, dialTemporal(u.t).GetWorkflow(u.Context(), u.workflows[id], "").Get(u.Context(), nil), id)
}

func (u *upgrade) checkSignalRedrives() {
	require.Zero(u.t, u.function.successes("parked"))
	signal := exec.CommandContext(u.Context(), "temporal", "workflow", "signal",
		"--workflow-id", u.workflows["parked"], "--name", "redrive")
	signal.Env = append(os.Environ(), stacktest.Shared(u.t).Environ()...)
	output, err := signal.CombinedOutput()
	require.NoError(u.t, err, "%s", output)
	u.awaitState("resolved", "parked")
	u.requireWorkflowCompletes("parked")
}

func (u *upgrade) checkJobsFinish() {
	for _, job := range []struct {
		state, action string
		want          view.JobCounts
	}{
		{view.JobPreview, "start", view.JobCounts{Total: 1, Resolved: 1}},
		{view.JobPaused, "resume", view.JobCounts{Total: 30, Resolved: 30}},
		{view.JobStopped, "resume", view.JobCounts{Total: 4, Resolved: 2, Failed: 2}},
	} {
		id := u.jobs[job.state]
		u.awaitJob(id, job.state)
		u.MustRun("jobs", job.action, fmt.Sprint(id))
		require.Equal(u.t, job.want, u.awaitJob(id, view.JobFinished), job.state)
	}
}

func (u *upgrade) checkPausedRouteResumes() {
	require.Zero(u.t, u.function.successes("held")+u.function.successes("in-running-job"), "the pause was lost")
	u.MustRun("routes", "resume", "paused")
	u.awaitState("done", "held")
	require.Equal(u.t, view.JobCounts{Total: 1, Resolved: 1}, u.awaitJob(u.jobs[view.JobRunning], view.JobFinished))
}

// checkExportImports reads the release's file into the installation that it came from, and into a new one.
func (u *upgrade) checkExportImports() {
	file := filepath.Join(u.Runner.Dir, "release.jsonl")
	require.Equal(u.t, "Added 0 dead letters; 6 already present, 0 refused.\n", u.MustRun("dlq", "import", file))

	f := newFunction(u.t, succeed)
	other, route := deploy(u.t, f, "")
	serve := other.Start("serve")
	require.Contains(u.t, other.MustRun("dlq", "import", file, "--route", route), "Added 6 ")
	original, imported := u.message("edited"), succeeds(other.Client().Message(other.Context(), "edited", ""))(u.t)
	require.Equal(u.t, original.IdempotencyKey, imported.IdempotencyKey)
	require.Equal(u.t, original.History, imported.History)
	require.Equal(u.t, original.Revisions, imported.Revisions)
	other.MustRun("dlq", "redrive", "--all", "--yes", "--wait")
	for _, body := range []string{"parked", "parked-from-topic", "corrected", "in-preview"} {
		require.Equal(u.t, 1, f.successes(body), body)
	}
	require.Equal(u.t, 4, f.callCount(), "what was resolved or discarded stays so")
	require.NoError(u.t, serve.Stop(other.Context()))
}

func (u *upgrade) checkDeadLettersCanBeRepaired() {
	u.MustRun("dlq", "restore", "discarded")
	u.MustRun("dlq", "redrive", "--all", "--yes", "--wait")
	require.Equal(u.t, "0\n", u.MustRun("dlq", "count"))
	require.Equal(u.t, "0\n", u.MustRun("retries", "count"))
}

// checkHandBacksReturn has the consumer fail what the release handed back. Each must return to its own record.
func (u *upgrade) checkHandBacksReturn() {
	consumer := javatest.ConsumerConfig{Group: u.java.Group, Topic: u.java.Topic, Failing: true}
	u.broker.Java.StartConsumer(u.t, consumer)
	u.awaitState("parked", "handed-back-by-retry", "handed-back-by-redrive")
	require.Equal(u.t, "2\n", u.MustRun("dlq", "count", "--route", "java", "--state", "all"))
}

func (u *upgrade) checkEachSucceededOnce() {
	bodies := []string{"done-at-once", "parked-from-topic", "corrected"}
	for id, route := range u.submitted {
		if route != "java" && id != "edited" {
			bodies = append(bodies, id)
		}
	}
	for _, body := range bodies {
		assert.Equal(u.t, 1, u.function.successes(body), body)
	}
	assert.Zero(u.t, u.function.successes("edited"), "the edit was lost")
}
