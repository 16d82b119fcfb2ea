package e2e_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/lambdatest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// onDemand is a deployment with a bridge and no worker, and a function that fails each order's first retry.
type onDemand struct {
	*e2e.Deployment
	stack    *stacktest.Stack
	function *function
	route    string
	t        *testing.T
}

func deployOnDemand(t *testing.T, stack *stacktest.Stack) onDemand {
	t.Parallel()
	var failed sync.Map
	f := newFunction(t, func(body string) (int, string) {
		if _, before := failed.LoadOrStore(body, true); before {
			return succeed(body)
		}
		return http.StatusInternalServerError, "not yet"
	})
	d := e2e.New(t, stack.Env, "routes:\n  orders: {retry: {schedule: 4s, max_retries: 2}, target: {http: {url: "+f.url+"}}}\n")
	d.Start("bridge")
	return onDemand{d, stack, f, "orders", t}
}

// register prepares the command that has Temporal run a worker's command from now on.
func (d onDemand) register(command ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), succeeds(localstack.Binary())(d.t), slices.Concat(
		[]string{"on-demand", "--data-dir", d.stack.DataDir, "--deployment", d.TaskQueue, "--build-id", "1", "--"}, command)...)
	cmd.Dir, cmd.Stderr = d.Runner.Dir, d.t.Output()
	return cmd
}

func (d onDemand) workerFlags() []string {
	return []string{"--deployment", d.TaskQueue, "--build-id", "1", "--exit-when-idle", "1s"}
}

func TestWorkersAreStartedOnDemand(t *testing.T) {
	t.Parallel()
	stack := stacktest.Start(t, "--no-broker", "--no-ui", "--on-demand")

	t.Run("by Temporal", func(t *testing.T) {
		d := deployOnDemand(t, stack)
		worker := slices.Concat(d.Runner.Env, []string{succeeds(e2e.Binary())(t), "worker"}, d.workerFlags())
		require.NoError(t, d.register(worker...).Run())
		logged := func(text string) int {
			log := succeeds(os.ReadFile(filepath.Join(stack.DataDir, "logs", "workers.log")))(t)
			return strings.Count(string(log), text)
		}
		noneRuns := func() bool { return logged("msg=started") == logged("exiting: nothing to do") }
		d.Eventually("the first worker has exited", noneRuns)
		before := logged("msg=started")

		submitOrders(t, d.Deployment, d.route, 1)
		d.Eventually("the order is delivered", func() bool { return d.function.successes(order(0)) == 1 })
		require.Equal(t, 2, d.function.callCount())
		require.Greater(t, logged("msg=started"), before)
		d.Eventually("every worker has exited", noneRuns)
	})

	t.Run("as a Lambda function", func(t *testing.T) {
		d := deployOnDemand(t, stack)
		program := succeeds(d.Runner.Command(t.Context(), append([]string{"lambda"}, d.workerFlags()...)...))(t)
		function := lambdatest.Start(t, e2e.Patience, program)
		// Temporal asks for each invocation by making a file, and the test is Lambda's queue of them.
		asked := filepath.Join(t.TempDir(), "asked")
		invokeIfAsked := func() {
			if os.Remove(asked) == nil {
				require.Equal(t, "null", function.Invoke())
			}
		}
		registering, registered := d.register("touch", asked), make(chan error, 1)
		go func() { registered <- registering.Run() }()
		d.Eventually("the version is current", func() bool { invokeIfAsked(); return len(registered) > 0 })
		require.NoError(t, <-registered)
		first := function.PID()

		submitOrders(t, d.Deployment, d.route, 1)
		d.Eventually("the order is delivered", func() bool { invokeIfAsked(); return d.function.successes(order(0)) == 1 })
		require.Equal(t, 2, d.function.callCount())
		require.Equal(t, first, function.PID(), "one process was frozen and thawed")
		require.Equal(t, 1, openDatabase(t, d.Deployment).count("ledger where state = 'done'"))
	})
}

func TestBridgeSaysHowManyWorkersAreWanted(t *testing.T) {
	t.Parallel()
	scaler := string(succeeds(os.ReadFile("../../deploy/kubernetes/scaler.yaml"))(t))
	gauge := regexp.MustCompile(`valueLocation: (\w+)`).FindStringSubmatch(scaler)[1]
	f, release := newSlowFunction(t)
	d, route := deploy(t, f, "retry: {schedule: 1ms}")
	bridge := d.Start("bridge")
	awaitWanted := func(workers string) {
		d.Eventually(workers+" workers are wanted", func() bool {
			time.Sleep(200 * time.Millisecond)
			return strings.Contains(scrape(t, bridge), "\n"+gauge+" "+workers+"\n")
		})
	}
	awaitWanted("0")
	submitOrders(t, d, route, 1)
	awaitWanted("1")

	d.Start("worker")
	d.Eventually("the attempt is under way", func() bool { return f.callCount() == 1 })
	require.Contains(t, scrape(t, bridge), gauge+" 1\n", "a busy worker is wanted")

	submitRange(t, d, route, 1, 10_001)
	awaitWanted("2")
	d.MustRun("routes", "pause", route)
	release()
	d.Eventually("a paused route's backlog wants no worker", func() bool { return !strings.Contains(scrape(t, bridge), gauge+" 2\n") })
}
