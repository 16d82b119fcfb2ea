package program

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const startPoll = 10 * time.Millisecond

// Process is a running role.
type Process struct {
	// URL is where it listens, such as http://127.0.0.1:41234.
	URL     string
	LogPath string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs "serve", "bridge", "worker" or "dev" on a free port, and returns once it
// listens. To use an earlier process's port, pass "--listen" and its Addr. ctx bounds only the start.
func (r Runner) Start(ctx context.Context, role string, flags ...string) (*Process, error) {
	cmd, err := r.Command(context.WithoutCancel(ctx), append([]string{role, "--listen", "127.0.0.1:0", "--log-format", "json"}, flags...)...)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(r.Dir, role+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own copy
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{LogPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Wait reads the exit code from ProcessState
		close(p.exited)
	}()
	for ended := false; ; {
		if p.URL = announcedURL(p.Log()); p.URL != "" {
			return p, nil
		}
		if ended {
			return nil, fmt.Errorf("%s did not start (%s):\n%s", role, cmd.ProcessState, p.Log())
		}
		select {
		case <-time.After(startPoll):
		case <-p.exited:
			ended = true
		case <-ctx.Done():
			p.Kill()
			return nil, fmt.Errorf("%s did not start: %w\n%s", role, ctx.Err(), p.Log())
		}
	}
}

func announcedURL(log string) string {
	for line := range strings.Lines(log) {
		var record struct{ Msg, URL string }
		if json.Unmarshal([]byte(line), &record) == nil && record.Msg == "started" {
			return record.URL
		}
	}
	return ""
}

// Addr is the URL's host and port.
func (p *Process) Addr() string { return strings.TrimPrefix(p.URL, "http://") }

// PID is the operating system's number for the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is all that the process has printed so far, as JSON lines.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Signal sends a signal, such as SIGSTOP to freeze the process and SIGCONT to thaw it.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit code, which is -1 after a kill.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// Kill ends the process with SIGKILL, if it still runs, and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails only if the process has ended
	<-p.exited
}

// Stop sends SIGTERM and waits for a clean exit. If ctx ends first, it kills the process.
func (p *Process) Stop(ctx context.Context) error {
	defer p.Kill()
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	code, err := p.Wait(ctx)
	if err == nil && code != 0 {
		return fmt.Errorf("exit code %d after SIGTERM; see %s", code, p.LogPath)
	}
	return err
}
