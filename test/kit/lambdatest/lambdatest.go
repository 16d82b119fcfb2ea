// Package lambdatest runs a program as a function under AWS's Lambda runtime interface emulator, on loopback.
package lambdatest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Function is one instance of a function. As on Lambda, its process is frozen except during an invocation.
type Function struct {
	t            testing.TB
	url, pidFile string
	logFile      string
}

// Start runs the emulator until the test ends. The first invocation starts program, whose Dir, Env and Args are used.
func Start(t testing.TB, timeout time.Duration, program *exec.Cmd) *Function {
	t.Helper()
	dir, addresses := t.TempDir(), freeAddresses(t, 2)
	f := &Function{t: t, url: "http://" + addresses[0] + "/2015-03-31/functions/function/invocations",
		pidFile: filepath.Join(dir, "pid"), logFile: filepath.Join(dir, "log")}
	bootstrap := filepath.Join(dir, "bootstrap.sh")
	script := fmt.Sprintf("echo $$ >'%s'\nexec '%s'\n", f.pidFile, strings.Join(program.Args, "' '"))
	require.NoError(t, os.WriteFile(bootstrap, []byte(script), 0o600))
	log, err := os.Create(f.logFile)
	require.NoError(t, err)
	defer func() { _ = log.Close() }() // The emulator has its own copy.

	emulator := exec.Command("aws-lambda-rie", "--runtime-interface-emulator-address", addresses[0],
		"--runtime-api-address", addresses[1], "/bin/sh", bootstrap)
	emulator.Dir, emulator.Stdout, emulator.Stderr = program.Dir, log, log
	emulator.Env = append(program.Environ(), fmt.Sprint("AWS_LAMBDA_FUNCTION_TIMEOUT=", int(timeout.Seconds())))
	require.NoError(t, emulator.Start(), "run `make setup` to install the emulator")
	t.Cleanup(func() {
		_ = emulator.Process.Kill() // It fails only if the emulator has ended.
		f.signal(syscall.SIGKILL)
		_ = emulator.Wait()
		if t.Failed() {
			t.Logf("the function logged:\n%s", f.Log())
		}
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", addresses[0])
		return err == nil && conn.Close() == nil
	}, time.Minute, 20*time.Millisecond)
	return f
}

// Invoke returns the function's answer, which is "null" if it reported no error.
func (f *Function) Invoke() string {
	f.t.Helper()
	f.signal(syscall.SIGCONT)
	defer f.signal(syscall.SIGSTOP)
	response, err := http.Post(f.url, "application/json", strings.NewReader("{}"))
	require.NoError(f.t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	require.NoError(f.t, err)
	return string(answer)
}

// PID is that of the function's latest process, or 0 before the first invocation.
func (f *Function) PID() int {
	text, _ := os.ReadFile(f.pidFile)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// Log is what the emulator and the function have printed.
func (f *Function) Log() string {
	text, _ := os.ReadFile(f.logFile) // Start made it.
	return string(text)
}

func (f *Function) signal(signal syscall.Signal) {
	if pid := f.PID(); pid != 0 {
		_ = syscall.Kill(pid, signal) // The emulator replaces a process that has ended.
	}
}

func freeAddresses(t testing.TB, n int) (addresses []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}
