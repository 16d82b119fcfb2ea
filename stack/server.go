package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	readyTimeout  = 5 * time.Minute
	probeTimeout  = 20 * time.Second
	probeInterval = 100 * time.Millisecond
	stopTimeout   = 20 * time.Second
	restartDelay  = time.Second
	// A start may fail a few times while the remains of a killed server wind down.
	maxLaunches = 8
	logTailSize = 2000
)

// server is one supervised child process. It always comes back on the same
// port and data.
type server struct {
	name    string
	address string
	logPath string
	command func() (*exec.Cmd, error)
	// probe returns nil once clients can use the server.
	probe      func(context.Context) error
	stopSignal syscall.Signal
	// clients are the servers that must find this one again after a restart.
	clients []*server

	mu       sync.Mutex
	process  *process
	wanted   bool
	frozen   bool
	launches int
}

// supervise restarts the server whenever it has exited without being told to.
func (s *server) supervise(ctx context.Context) {
	for sleep(ctx, restartDelay) {
		s.mu.Lock()
		if s.wanted && !s.process.running() {
			slog.Warn("server exited, restarting it", "server", s.name, "log", s.logPath)
			if err := s.launch(); err != nil {
				slog.Error("restart failed", "server", s.name, "error", err)
			}
		}
		s.mu.Unlock()
	}
}

// launch starts the process. The caller holds s.mu.
func (s *server) launch() error {
	s.launches++
	log, err := os.OpenFile(s.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // the child has its own descriptor
	cmd, err := s.command()
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	s.frozen = false
	s.process, err = startProcess(cmd)
	return err
}

// resume brings the server back from any state and waits until it is usable.
func (s *server) resume(ctx context.Context) error {
	began := time.Now()
	s.thaw()
	s.mu.Lock()
	var err error
	if !s.process.running() {
		err = s.launch()
	}
	s.wanted = err == nil
	s.mu.Unlock()
	if err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	if err := s.awaitReady(ctx); err != nil {
		return err
	}
	if err := checkLoopback(s.pid()); err != nil {
		s.kill()
		return fmt.Errorf("%s was stopped: %w", s.name, err)
	}
	slog.Info("ready", "server", s.name, "address", s.address, "took", time.Since(began).Round(100*time.Millisecond))
	for _, client := range s.clients {
		if !client.serving() {
			continue
		}
		if err := client.awaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	before := s.launchCount()
	for {
		probeCtx, cancelProbe := context.WithTimeout(ctx, probeTimeout)
		err := s.probe(probeCtx)
		cancelProbe()
		if err == nil {
			return nil
		}
		if s.launchCount()-before >= maxLaunches {
			return fmt.Errorf("%s keeps exiting; %s ends with:\n%s", s.name, s.logPath, tail(s.logPath))
		}
		if !sleep(ctx, probeInterval) {
			return fmt.Errorf("%s did not become ready (%w); %s ends with:\n%s", s.name, err, s.logPath, tail(s.logPath))
		}
	}
}

func (s *server) pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return 0
	}
	return s.process.cmd.Process.Pid
}

func (s *server) launchCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.launches
}

func (s *server) serving() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.running() && !s.frozen
}

// stop shuts the server down cleanly, or kills it if that takes too long.
func (s *server) stop() { s.end(stopTimeout) }

// kill is kill -9: the server gets no chance to tidy up.
func (s *server) kill() { s.end(0) }

func (s *server) end(grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = false
	if !s.process.running() {
		return
	}
	if grace > 0 {
		s.process.signalFamily(syscall.SIGCONT)
		_ = s.process.cmd.Process.Signal(s.stopSignal) // fails only if it has exited
		select {
		case <-s.process.exited:
			return
		case <-time.After(grace):
			slog.Warn("server is slow to stop, killing it", "server", s.name)
		}
	}
	s.process.signalFamily(syscall.SIGKILL)
	<-s.process.exited
}

// freeze leaves the server's connections open and unanswered.
func (s *server) freeze() { s.setFrozen(true, syscall.SIGSTOP) }

func (s *server) thaw() { s.setFrozen(false, syscall.SIGCONT) }

func (s *server) setFrozen(frozen bool, sig syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process.running() {
		s.process.signalFamily(sig)
		s.frozen = frozen
	}
}

// sleep reports whether the whole duration passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// tail returns the end of a log, or why it cannot be read.
func tail(path string) string {
	log, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = log.Close() }()
	_, _ = log.Seek(-logTailSize, io.SeekEnd) // a shorter log is read from its start
	text, err := io.ReadAll(log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}
