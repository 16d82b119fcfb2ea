// Package e2e gives a test the real reprise binary, with a fresh database, a task queue and clean-up.
package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/test/kit/program"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// Patience bounds each start, command and wait. It is long because the machine may be busy.
const Patience = 3 * time.Minute

const shownLogBytes = 6000

// The types that a Deployment hands out.
type (
	Runner  = program.Runner
	Process = program.Process
	Result  = program.Result
)

// Binary is the path of the program under test.
var Binary = program.Binary

// Deployment is one test's Reprise: a migrated database, a task queue and a configuration.
type Deployment struct {
	Runner                 Runner
	DatabaseURL, TaskQueue string
	// URL is that of the bridge or serve process that was started last. Commands go there.
	URL string

	t testing.TB
}

// New migrates a fresh database on the given stack, and writes config as reprise.yaml.
func New(t testing.TB, stack stacktest.Env, config string) *Deployment {
	t.Helper()
	d := Unmigrated(t, stack, config)
	d.MustRun("migrate")
	return d
}

// Unmigrated is New with an empty database.
func Unmigrated(t testing.TB, stack stacktest.Env, config string) *Deployment {
	t.Helper()
	_, err := Binary()
	require.NoError(t, err)
	d := &Deployment{DatabaseURL: stack.NewDatabase(t), TaskQueue: stacktest.Name(t, "queue"), t: t}
	d.Runner = Runner{Dir: t.TempDir(), Env: stack.Environ()}.With("DATABASE_URL="+d.DatabaseURL, "REPRISE_TASK_QUEUE="+d.TaskQueue)
	d.Configure(config)
	return d
}

// Configure replaces reprise.yaml for the processes that start from now on.
func (d *Deployment) Configure(config string) {
	d.t.Helper()
	require.NoError(d.t, os.WriteFile(filepath.Join(d.Runner.Dir, "reprise.yaml"), []byte(config), 0o600))
}

// Context ends after Patience, or with the test.
func (d *Deployment) Context() context.Context {
	ctx, cancel := context.WithTimeout(d.t.Context(), Patience)
	d.t.Cleanup(cancel)
	return ctx
}

// Start runs a role until the test ends. A failed test shows the end of its log.
func (d *Deployment) Start(role string, flags ...string) *Process {
	d.t.Helper()
	p, err := d.Runner.Start(d.Context(), role, flags...)
	require.NoError(d.t, err)
	d.t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); d.t.Failed() {
			d.t.Logf("%s logged:\n%s", role, log[max(0, len(log)-shownLogBytes):])
		}
	})
	if role != "worker" {
		d.URL = p.URL
	}
	return p
}

// Run runs a command, whatever its exit code.
func (d *Deployment) Run(args ...string) Result {
	d.t.Helper()
	// Without a URL of its own, a command would reach whatever runs on the default port.
	result, err := d.Runner.With("REPRISE_URL="+cmp.Or(d.URL, "none")).Run(d.Context(), args...)
	require.NoError(d.t, err, "reprise %s\n%s", strings.Join(args, " "), result.Stderr)
	return result
}

// MustRun runs a command that must succeed, and returns its standard output.
func (d *Deployment) MustRun(args ...string) string {
	d.t.Helper()
	result := d.Run(args...)
	require.Zero(d.t, result.Code, "reprise %s\n%s%s", strings.Join(args, " "), result.Stdout, result.Stderr)
	return result.Stdout
}

// Client calls the service at d.URL, without a token, as the actor "test".
func (d *Deployment) Client() *client.Client {
	d.t.Helper()
	c, err := client.New(d.URL, "", "test")
	require.NoError(d.t, err)
	return c
}

// Eventually waits up to Patience for a condition. It calls it on the test's own goroutine, so the condition may use require.
func (d *Deployment) Eventually(what string, condition func() bool) {
	d.t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(100 * time.Millisecond) {
		require.True(d.t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// JSON runs a command with --json, and decodes each line that it prints.
func JSON[T any](d *Deployment, args ...string) []T {
	d.t.Helper()
	var items []T
	for line := range strings.Lines(d.MustRun(append(args, "--json")...)) {
		var item T
		require.NoError(d.t, json.Unmarshal([]byte(line), &item), line)
		items = append(items, item)
	}
	return items
}
