// Package localstack starts reprise-stack and stops, kills, freezes and resumes
// its servers one at a time.
package localstack

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// Server names one process of a stack.
type Server string

// The servers of a stack. Those from SecondBroker on run only with their flags.
const (
	Postgres         Server = "postgres"
	Temporal         Server = "temporal"
	TemporalUI       Server = "ui"
	Broker           Server = "broker"
	NameServer       Server = "namesrv"
	SecondBroker     Server = "broker2"
	Slave            Server = "slave"
	Proxy            Server = "proxy"
	SecondNameServer Server = "namesrv2"
)

const binaryName = "reprise-stack"

// Config says how to start a stack.
type Config struct {
	// DataDir holds the servers' data and logs. It is created if missing, and kept.
	DataDir string
	// Flags are further arguments for reprise-stack, such as "--no-broker".
	Flags []string
	// Log receives the stack's progress and errors. When it is nil, they are
	// shown only in the error of a failed start.
	Log io.Writer
}

// Stack is a running reprise-stack. It stops by itself when this process ends,
// and ignores Ctrl-C so that the caller can finish its own work first.
type Stack struct {
	Env
	DataDir string

	binary string
	close  func() error
}

// Start runs a stack and returns once all its servers are ready. The context
// bounds only the start.
func Start(ctx context.Context, cfg Config) (*Stack, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, append([]string{"--attached", "--data-dir", cfg.DataDir}, cfg.Flags...)...)
	var unseen bytes.Buffer
	cmd.Stderr = cmp.Or[io.Writer](cfg.Log, &unseen)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", binaryName, err)
	}
	s := &Stack{DataDir: cfg.DataDir, binary: binary, close: sync.OnceValue(func() error {
		_ = stdin.Close() // Wait reports whatever went wrong
		return cmd.Wait()
	})}

	// The stack prints one line when it is ready, and exits if its input closes.
	keep := context.AfterFunc(ctx, func() { _ = stdin.Close() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	if !keep() {
		return nil, errors.Join(ctx.Err(), s.Close())
	}
	if err != nil {
		err = cmp.Or(s.Close(), err)
		return nil, fmt.Errorf("%s did not start: %w\n%s", binaryName, err, &unseen)
	}
	if s.Env, err = ReadEnv(cfg.DataDir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops every server cleanly and waits for that. It may be called twice.
func (s *Stack) Close() error { return s.close() }

// Stop shuts one server down cleanly. It stays down until Resume.
func (s *Stack) Stop(ctx context.Context, server Server) error { return s.act(ctx, "stop", server) }

// Kill ends one server with SIGKILL. It stays down until Resume.
func (s *Stack) Kill(ctx context.Context, server Server) error { return s.act(ctx, "kill", server) }

// Freeze suspends one server, leaving its connections open and unanswered.
func (s *Stack) Freeze(ctx context.Context, server Server) error { return s.act(ctx, "freeze", server) }

// Thaw lets a frozen server go on.
func (s *Stack) Thaw(ctx context.Context, server Server) error { return s.act(ctx, "thaw", server) }

// Resume brings a stopped, killed or frozen server back on the same port and
// data, and waits until it is ready. Temporal is ready only while Postgres is.
func (s *Stack) Resume(ctx context.Context, server Server) error { return s.act(ctx, "resume", server) }

func (s *Stack) act(ctx context.Context, action string, server Server) error {
	output, err := exec.CommandContext(ctx, s.binary, action, string(server), "--data-dir", s.DataDir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s %s: %w: %s", action, server, err, bytes.TrimSpace(output))
	}
	return nil
}

// Binary finds reprise-stack: at $REPRISE_STACK_BIN, else beside this program,
// else in the bin directory of the checkout that holds the working directory,
// else on PATH.
func Binary() (string, error) {
	if path := os.Getenv("REPRISE_STACK_BIN"); path != "" {
		return path, nil
	}
	var candidates []string
	if self, err := os.Executable(); err == nil {
		candidates = append(candidates, filepath.Join(filepath.Dir(self), binaryName))
	}
	if root := checkoutRoot(); root != "" {
		candidates = append(candidates, filepath.Join(root, "bin", binaryName))
	}
	for _, candidate := range append(candidates, binaryName) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", errors.New("reprise-stack is neither beside this program nor on PATH: run `make build`, or set REPRISE_STACK_BIN to its path")
}

// checkoutRoot returns the checkout around the working directory, if any.
func checkoutRoot() string {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "stack", "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}
