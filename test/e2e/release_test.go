package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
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
  keyed:
    source: {consume: {topic: %[5]s, group: %[6]s}}
    target: *function
    dedupe: {key: keys}
    retry: {max_retries: 0}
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
	u.leaveBusinessKeys()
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
	u.checkBusinessKeysHold()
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
	// orders and keyed feed the routes of those names. java is the group that gets hand-backs.
	orders, keyed, java rocketmq.Subscription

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
		orders: broker.Subscription(t, 1), keyed: broker.Subscription(t, 1), java: broker.Subscription(t, 1),
		submitted: map[string]string{}, jobs: map[string]int64{}, workflows: map[string]string{},
	}
	require.NoError(t, broker.Admin.CreateGroup(t.Context(), u.java.Group))
	config := fmt.Sprintf(releaseConfig, u.function.url, u.orders.Topic, u.orders.Group, u.java.Group,
		u.keyed.Topic, u.keyed.Group)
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
