package e2e_test

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func status(t *testing.T, url string) int {
	response, err := http.Get(url)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

// silentServer returns the address of a server that takes connections and never answers.
func silentServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestWorkerDrainsWhatIsDueAndExitsWhenIdle(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	d, route := deploy(t, f, "retry: {schedule: 100ms}")
	d.Start("bridge")
	submitOrders(t, d, route, 5)
	require.Equal(t, "5\n", d.MustRun("retries", "count"))
	require.Zero(t, f.callCount(), "a bridge makes no retries")

	// On a busy machine a worker may find nothing to do in time. A platform would start another.
	d.Eventually("a worker has drained the route and exited", func() bool {
		d.MustRun("worker", "--exit-when-idle", "3s")
		return d.MustRun("retries", "count") == "0\n"
	})
	require.Equal(t, 5, f.callCount())
}

// newSlowFunction returns a function whose calls succeed once release is called.
func newSlowFunction(t *testing.T) (f *function, release func()) {
	held := make(chan struct{})
	f = newFunction(t, func(body string) (int, string) {
		<-held
		return succeed(body)
	})
	release = sync.OnceFunc(func() { close(held) })
	t.Cleanup(release)
	return f, release
}

// interruptAttempt sends SIGTERM in the middle of the function's first call.
func interruptAttempt(t *testing.T, d *e2e.Deployment, p *e2e.Process, f *function) {
	d.Eventually("the attempt is under way", func() bool { return f.callCount() == 1 })
	require.NoError(t, p.Signal(syscall.SIGTERM))
	d.Eventually("the process is draining", func() bool { return strings.Contains(p.Log(), "stopping") })
	select {
	case <-p.Exited():
		require.Fail(t, "the process left its attempt behind")
	case <-time.After(time.Second):
	}
}

func requireExit(t *testing.T, d *e2e.Deployment, p *e2e.Process, want int) {
	code, err := p.Wait(d.Context())
	require.NoError(t, err)
	require.Equal(t, want, code)
}

func TestSIGTERMLetsARetryFinish(t *testing.T) {
	t.Parallel()
	f, release := newSlowFunction(t)
	d, route := deploy(t, f, "retry: {schedule: 100ms}")
	d.Start("bridge")
	worker := d.Start("worker")
	submitOrders(t, d, route, 1)
	interruptAttempt(t, d, worker, f)
	release()
	requireExit(t, d, worker, 0)
	require.Equal(t, view.StateDone, e2e.JSON[view.Message](d, "retries", "show", "m0")[0].State)
	require.Equal(t, 1, f.callCount())
}

func TestSIGTERMLetsAFirstDeliveryFinish(t *testing.T) {
	t.Parallel()
	f, release := newSlowFunction(t)
	topic := stacktest.Name(t, "orders")
	d, _ := deploy(t, f, consuming(topic))
	d.MustRun("send", "--topic", topic, "--body", "first")
	bridge := d.Start("bridge")
	interruptAttempt(t, d, bridge, f)
	release()
	requireExit(t, d, bridge, 0)

	serve := d.Start("serve")
	d.MustRun("send", "--topic", topic, "--body", "second")
	d.Eventually("the next process has caught up", func() bool { return f.successes("second") == 1 })
	require.Equal(t, "0\n", d.MustRun("retries", "count"))
	require.NoError(t, serve.Stop(d.Context()))
	require.Equal(t, 2, f.callCount())
}

func TestSecondSignalExitsWithoutWaiting(t *testing.T) {
	t.Parallel()
	f, _ := newSlowFunction(t)
	d, route := deploy(t, f, "retry: {schedule: 100ms}")
	serve := d.Start("serve")
	submitOrders(t, d, route, 1)
	interruptAttempt(t, d, serve, f)
	require.NoError(t, serve.Signal(syscall.SIGTERM))
	requireExit(t, d, serve, 130)
}

func TestBridgeStartsAndAcceptsWithoutTemporal(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	d, route := deploy(t, f, "retry: {schedule: 100ms}")
	withTemporal := d.Runner
	d.Runner = d.Runner.With("TEMPORAL_ADDRESS=" + silentServer(t))
	bridge := d.Start("bridge")
	require.Equal(t, http.StatusOK, status(t, bridge.URL+"/readyz"))
	submitOrders(t, d, route, 3)
	require.NoError(t, bridge.Stop(d.Context()))

	d.Runner = withTemporal
	worker := d.Start("worker")
	d.Eventually("a worker alone delivers them", func() bool { return f.callCount() == 3 })
	require.Equal(t, http.StatusOK, status(t, worker.URL+"/metrics"))
	require.Equal(t, http.StatusNotFound, status(t, worker.URL+"/v1/overview"))
}

func TestTokensGuardTheService(t *testing.T) {
	t.Parallel()
	d := e2e.New(t, stacktest.Shared(t), `tokens: {viewer: {secret: "${SECRET:-0123456789abcdef}", role: read}}`)
	d.Start("bridge")
	requireRefusal(t, d.Run("dlq", "count"), "REPRISE_TOKEN")
	d.Runner = d.Runner.With("REPRISE_TOKEN=0123456789abcdef")
	require.Equal(t, "0\n", d.MustRun("dlq", "count"))
	requireRefusal(t, d.Run("dlq", "restore", "--all", "--yes"), "operate")
}

func TestWrongSetUpIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	stack := stacktest.Shared(t)
	d := e2e.New(t, stack, "")
	migrated := d.Runner

	d.Runner = migrated.With("DATABASE_URL=" + stack.NewDatabase(t))
	requireRefusal(t, d.Run("serve", "--listen", "127.0.0.1:0"), "reprise migrate")
	d.Runner = migrated.With("DATABASE_URL=")
	requireRefusal(t, d.Run("worker"), "DATABASE_URL")
	d.Runner = migrated
	d.Configure("routes:\n  a:\n    source: {consume: {topic: t, group: g}}\n    target: {topic: t}\n")
	requireRefusal(t, d.Run("serve"), "reprise.yaml:4: routes.a.target: messages would loop")
	d.Configure("routes: {a: {target: {consumer_group: " + stacktest.Name(t, "absent") + "}}}")
	requireRefusal(t, d.Run("bridge", "--listen", "127.0.0.1:0"), "route a: no such consumer group")
}

func TestSentMessageIsConsumedRetriedAndDelivered(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	f.setAnswer(func(body string) (int, string) {
		f.setAnswer(succeed)
		return stillBroken(body)
	})
	topic := stacktest.Name(t, "orders")
	d, _ := deploy(t, f, consuming(topic)+", retry: {schedule: 100ms}")
	d.MustRun("send", "--topic", topic, "--body", "订单 1")
	serve := d.Start("serve")
	d.Eventually("the retry succeeds", func() bool { return f.successes("订单 1") == 1 })
	require.NoError(t, serve.Stop(d.Context()))
	require.Equal(t, 2, f.callCount())
}

func TestSendDuringAnOutageArrivesLaterUnderTheSameID(t *testing.T) {
	t.Parallel()
	f := newFunction(t, stillBroken)
	topic := stacktest.Name(t, "orders")
	d, _ := deploy(t, f, consuming(topic)+", retry: {max_retries: 0}")
	d.Start("serve")

	d.Runner = d.Runner.With("ROCKETMQ_NAMESRV=" + silentServer(t))
	sent := e2e.JSON[struct {
		ID       string `json:"message_id"`
		Deferred string `json:"deferred"`
	}](d, "send", "--topic", topic, "--tag", "paid", "--body", "late", "--timeout", "100ms")[0]
	require.NotEmpty(t, sent.Deferred)
	awaitOutput(d, "1", "dlq", "count", "--message-id", sent.ID, "--topic", topic, "--tag", "paid", "--body", "late")
}

func TestDevRunsItsOwnServersAndStopsThem(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*e2e.Patience)
	defer cancel()
	stackBinary, err := localstack.Binary()
	require.NoError(t, err)
	dataDir := t.TempDir()
	runner := e2e.Runner{Dir: t.TempDir(), Env: []string{"REPRISE_STACK_BIN=" + stackBinary, "TEMPORAL_API_KEY=for-another-cluster"}}

	dev, err := runner.Start(ctx, "dev", "--no-broker", "--data-dir", dataDir)
	require.NoError(t, err)
	t.Cleanup(dev.Kill)
	result, err := runner.Run(ctx, "dlq", "count", "--url", dev.URL)
	require.NoError(t, err)
	require.Equal(t, e2e.Result{Stdout: "0\n"}, result)
	require.FileExists(t, filepath.Join(dataDir, "stack.env"))
	require.NoError(t, dev.Stop(ctx), dev.Log())
	require.NoFileExists(t, filepath.Join(dataDir, "stack.env"))
}
