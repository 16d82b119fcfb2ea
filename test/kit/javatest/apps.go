package javatest

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// App is a running Java application from testdata, which Maven has built. Its methods fail the test that started it.
type App struct {
	t      testing.TB
	input  io.WriteCloser
	exited chan struct{}

	mu    sync.Mutex
	lines []string
}

// StartApp runs "spring" or "grpc" with system properties, each as NAME=VALUE, and returns once it is ready.
// It is killed when the test ends.
func StartApp(t testing.TB, name string, properties ...string) *App {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	built := filepath.Join(filepath.Dir(thisFile), "testdata", name, "target")
	require.DirExists(t, filepath.Join(built, "dependency"), "build the Java applications with: make java")

	args := jvmFlags(t.TempDir())
	for _, property := range properties {
		args = append(args, "-D"+property)
	}
	jars := filepath.Join(built, "classes") + string(filepath.ListSeparator) + filepath.Join(built, "dependency", "*")
	ctx, kill := context.WithCancel(context.Background())
	t.Cleanup(kill)
	cmd := exec.CommandContext(ctx, "java", append(args, "-cp", jars, "shop.Shop")...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	app := &App{t: t, exited: make(chan struct{})}
	app.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	go func() {
		defer close(app.exited)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			app.mu.Lock()
			app.lines = append(app.lines, lines.Text())
			app.mu.Unlock()
		}
		_ = cmd.Wait() // Its output says more than its exit code.
	}()
	t.Cleanup(func() {
		kill()
		<-app.exited
		if t.Failed() {
			t.Logf("%s printed:\n%s", name, strings.Join(app.lines[max(len(app.lines)-40, 0):], "\n"))
		}
	})
	app.Await("ready", 1)
	return app
}

// Said returns the rest of each line that the application has reported with this beginning.
func (a *App) Said(beginning string) (rests []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, line := range a.lines {
		if rest, ok := strings.CutPrefix(line, "> "+beginning); ok {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests
}

// Await is Said once there are at least n such lines.
func (a *App) Await(beginning string, n int) []string {
	a.t.Helper()
	require.Eventually(a.t, func() bool {
		select {
		case <-a.exited:
			return true
		default:
			return len(a.Said(beginning)) >= n
		}
	}, patience, 20*time.Millisecond, "waiting for %d lines of %q", n, beginning)
	said := a.Said(beginning)
	require.GreaterOrEqual(a.t, len(said), n, "the application exited")
	return said
}

// Fix makes the gRPC application handle its messages from now on.
func (a *App) Fix() {
	a.t.Helper()
	_, err := io.WriteString(a.input, "\n")
	require.NoError(a.t, err)
	a.Await("fixed", 1)
}

// Stop ends the application cleanly.
func (a *App) Stop() {
	a.t.Helper()
	require.NoError(a.t, a.input.Close())
	<-a.exited
}
