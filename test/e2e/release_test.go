package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// releaseCommit is release 0.1.0.
const releaseCommit = "e6741ca099391a508be17b05a723c7ced330ba5f"

const releaseConfig = `routes:
  orders:
    source: {consume: {topic: %[2]s, group: %[3]s}}
    target: &function {http: {url: %[1]q, timeout: 5m}}
    retry: {schedule: 100ms 1h}
  single: {target: *function, retry: &endless {schedule: 4s, max_retries: 1000}}
  storm: {target: *function, retry: *endless, cohort: {burst: 1}}
  bulk: {target: *function, retry: {max_retries: 0}, concurrency: 1, cohort: {burst: 1}, parked_wait: 1s}
  paused: {target: *function, retry: {schedule: 100ms}}
  java:
    source: {dead_letters: {group: %[4]s}}
    target: {consumer_group: %[4]s}
    retry: {schedule: 100ms, rules: [{properties: {id: handed-back-by-redrive}, max_retries: 0}]}
`

// The test reads no table, so it holds for any schema.
func TestUpgradeFromTheReleaseKeepsEverything(t *testing.T) {
	t.Parallel()
	u := newUpgrade(t)

	u.runRelease("migrate")
	stop := u.startRelease("serve")
	u.park("paused", "in-running-job")
	u.runRelease("routes", "pause", "paused", "--reason", "maintenance")
	// A running process takes a moment to notice a pause, and a new one starts with it.
	stop()
	stop = u.startRelease("serve")
	u.leaveWorkOnThePausedRoute()
	u.leaveFinishedMessages()
	u.leaveDeadLetters()
	u.leaveHandBacks()
	u.leaveJobs()
	u.leaveSleepers()
	stop()

	// A bridge retries nothing, so both versions show the same moment.
	stop = u.startRelease("bridge")
	u.submit("single", "no-worker-yet")
	u.Eventually("the last message has a workflow", func() bool { return u.message("no-worker-yet").WorkflowID != "" })
	u.runRelease("dlq", "export", "--route", "orders", "--state", "all", "--out", "release.jsonl")
	for id := range u.submitted {
		u.workflows[id] = u.message(id).WorkflowID
	}
	before := u.readPages()
	stop()

	u.MustRun("migrate")
	bridge := u.Start("bridge")
	u.checkPagesKept(withIntendedChanges(before))
	require.NoError(t, bridge.Stop(u.Context()))

	u.function.setAnswer(succeed)
	u.Start("serve")
	u.checkDuplicatesAreSuppressed()
	u.checkSleepersWake()
	u.checkSignalRedrives()
	u.checkJobsFinish()
	u.checkPausedRouteResumes()
	u.checkExportImports()
	u.checkDeadLettersCanBeRepaired()
	u.checkHandBacksReturn()
	u.checkEachSucceededOnce()
}

func TestTheReleasesExamplesCompileUnchanged(t *testing.T) {
	t.Parallel()
	const library = "github.com/reprise-mq/reprise"
	module, checkout := t.TempDir(), checkoutRoot(t)
	unpackRelease(t, module, "examples/consumer", "examples/handler", "examples/producer")
	// With the checkout's own requirements, the build has nothing to download.
	runIn(t, checkout, "cp", "go.mod", "go.sum", module)
	runIn(t, module, "go", "mod", "edit", "-module=example.com/shop",
		"-require="+library+"@v0.0.0", "-replace="+library+"="+checkout)
	runIn(t, module, "go", "build", "./examples/consumer", "./examples/handler", "./examples/producer")
}

func checkoutRoot(t *testing.T) string { return succeeds(filepath.Abs("../.."))(t) }

func runIn(t *testing.T, dir string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", cmd, output)
}

// unpackRelease writes the given paths of the release's source into dir, or all of it if none is given.
func unpackRelease(t *testing.T, dir string, paths ...string) {
	output, err := exec.Command("git", "cat-file", "-e", releaseCommit+"^{commit}").CombinedOutput()
	require.NoError(t, err, "this test builds the release from commit %s, which is not here: "+
		"run it in a full clone, or after `git fetch --unshallow`\n%s", releaseCommit, output)
	archive := filepath.Join(t.TempDir(), "release.tar")
	runIn(t, checkoutRoot(t), append([]string{"git", "archive", "--output", archive, releaseCommit}, paths...)...)
	runIn(t, dir, "tar", "-xf", archive)
}

// releaseBinary builds the release on first use, and keeps it under .local.
func releaseBinary(t *testing.T) string {
	cache := filepath.Join(checkoutRoot(t), ".local", "releases")
	binary := filepath.Join(cache, "reprise-"+releaseCommit)
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	require.NoError(t, os.MkdirAll(cache, 0o755))
	// The binary gets its name last, so an interrupted build is never taken for a whole one.
	draft := succeeds(os.MkdirTemp(cache, "draft-"))(t)
	defer func() { _ = os.RemoveAll(draft) }()
	unpackRelease(t, draft)
	runIn(t, draft, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "reprise", "./cmd/reprise")
	require.NoError(t, os.Rename(filepath.Join(draft, "reprise"), binary))
	return binary
}

// upgrade is an installation that the release fills and this checkout takes over.
// Each message's ID says how the release leaves it, and is also its body.
type upgrade struct {
	*e2e.Deployment
	t        *testing.T
	release  string
	function *function
	broker   brokertest.Broker
	// orders feeds the route of that name. java is the group that gets hand-backs.
	orders, java rocketmq.Subscription

	// submitted has the route of each message that came in over HTTP.
	submitted map[string]string
	// jobs has the ID of the job that the release left in each state.
	jobs map[string]int64
	// workflows has the ID of the workflow that the release gave each message.
	workflows map[string]string
}

func newUpgrade(t *testing.T) *upgrade {
	stack, broker := stacktest.Shared(t), brokertest.Shared(t)
	u := &upgrade{
		t: t, release: releaseBinary(t), function: newFunction(t, answerByName), broker: broker,
		orders: broker.Subscription(t, 1), java: broker.Subscription(t, 1),
		submitted: map[string]string{}, jobs: map[string]int64{}, workflows: map[string]string{},
	}
	require.NoError(t, broker.Admin.CreateGroup(t.Context(), u.java.Group))
	config := fmt.Sprintf(releaseConfig, u.function.url, u.orders.Topic, u.orders.Group, u.java.Group)
	u.Deployment = e2e.New(t, stack, config)
	// This checkout has migrated the deployment's first database, so the release gets an empty one.
	u.DatabaseURL = stack.NewDatabase(t)
	u.Runner = u.Runner.With("DATABASE_URL=" + u.DatabaseURL)
	return u
}

// answerByName is how the function answers before the upgrade.
func answerByName(body string) (int, string) {
	switch {
	case strings.HasPrefix(body, "done-"):
		return succeed(body)
	case strings.HasPrefix(body, "asleep-"):
		return http.StatusInternalServerError, "try later"
	}
	return http.StatusUnprocessableEntity, "no such account"
}

func (u *upgrade) releaseCommand(args ...string) *exec.Cmd {
	cmd := succeeds(u.Runner.With("REPRISE_URL="+u.URL).Command(u.t.Context(), args...))(u.t)
	cmd.Path, cmd.Args[0] = u.release, u.release
	return cmd
}

func (u *upgrade) runRelease(args ...string) {
	u.t.Helper()
	output, err := u.releaseCommand(args...).CombinedOutput()
	require.NoError(u.t, err, "the release's %v\n%s", args, output)
}

var releaseStarted = regexp.MustCompile(`"msg":"started".*"url":"([^"]+)"`)

// startRelease runs one of the release's roles, and sends the deployment's calls to it until stop.
func (u *upgrade) startRelease(role string) (stop func()) {
	log := succeeds(os.CreateTemp(u.Runner.Dir, "release-*.log"))(u.t)
	defer func() { _ = log.Close() }() // The child has its own copy.
	logged := func() string { return string(succeeds(os.ReadFile(log.Name()))(u.t)) }
	cmd := u.releaseCommand(role, "--listen", "127.0.0.1:0", "--log-format", "json")
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(u.t, cmd.Start())
	var ended atomic.Bool
	wait := sync.OnceValue(func() error { defer ended.Store(true); return cmd.Wait() })
	go func() { _ = wait() }() // stop reports the outcome.
	u.t.Cleanup(func() {
		_ = wait() // The end of the test's context has killed it.
		if u.t.Failed() {
			u.t.Logf("the release's %s logged:\n%s", role, logged())
		}
	})
	u.Eventually("the release listens", func() bool {
		require.False(u.t, ended.Load(), "the release's %s has ended", role)
		return releaseStarted.MatchString(logged())
	})
	u.URL = releaseStarted.FindStringSubmatch(logged())[1]
	return func() {
		require.NoError(u.t, cmd.Process.Signal(syscall.SIGTERM))
		u.Eventually("the release stops", ended.Load)
		require.NoError(u.t, wait())
	}
}

func series(prefix string, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

var (
	sleepingCohort = series("asleep-in-cohort-", 20)
	halfRedriven   = series("in-paused-job-", 30)
	failedCanary   = series("in-stopped-job-", 4)
)

func (u *upgrade) submit(route string, ids ...string) wire.IntakeResult {
	topic := u.orders.Topic
	if route == "java" {
		topic = u.java.Topic
	}
	var messages []wire.IntakeMessage
	for _, id := range ids {
		u.submitted[id] = route
		messages = append(messages, wire.IntakeMessage{
			ID: id, Body: id, Topic: topic, Tag: "paid", Keys: []string{"shop-7", id},
			Properties: map[string]string{"kind": "支付", "id": id}, Error: "declined",
		})
	}
	return succeeds(u.Client().Submit(u.Context(), route, messages...))(u.t)
}

func (u *upgrade) publish(id string) {
	u.broker.Publish(u.t, rocketmq.Message{ID: id, Topic: u.orders.Topic, Body: []byte(id)})
}

func (u *upgrade) message(id string) view.Message {
	u.t.Helper()
	return succeeds(u.Client().Message(u.Context(), id, ""))(u.t)
}

func (u *upgrade) awaitState(state string, ids ...string) {
	u.t.Helper()
	for _, id := range ids {
		u.Eventually(id+" is "+state, func() bool { return u.message(id).State == state })
	}
}

func (u *upgrade) awaitSuccess(bodies ...string) {
	u.t.Helper()
	for _, body := range bodies {
		u.Eventually(body+" is delivered", func() bool { return u.function.successes(body) > 0 })
	}
}

func (u *upgrade) park(route string, ids ...string) {
	u.submit(route, ids...)
	u.awaitState("parked", ids...)
}

func (u *upgrade) redrive(options view.JobOptions, ids ...string) int64 {
	request := wire.JobRequest{Filter: view.Filter{IDs: ids}, Start: true, Reason: "fixed", JobOptions: options}
	return succeeds(u.Client().CreateJob(u.Context(), request))(u.t).ID
}

// awaitJob also waits for the attempts that are under way.
func (u *upgrade) awaitJob(id int64, state string) view.JobCounts {
	u.t.Helper()
	var job view.Job
	u.Eventually(fmt.Sprintf("job %d is %s", id, state), func() bool {
		job = succeeds(u.Client().Job(u.Context(), id))(u.t)
		return job.State == state && job.Counts.Running == 0
	})
	return job.Counts
}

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
