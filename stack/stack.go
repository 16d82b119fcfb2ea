package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// A chain is a list of servers in which each needs those before it.
// Chains start and stop side by side.
type chain []*server

// stack is the set of servers that share one data directory.
type stack struct {
	opts   options
	ports  *portBook
	chains []chain
	// env holds the KEY=VALUE lines of stack.env.
	env []string
	// remoting reaches RocketMQ, and tlsFlags are for its JVMs.
	remoting remoting
	tlsFlags []string
}

// serve runs the stack until ctx ends.
func serve(ctx context.Context, opts options) error {
	dir, err := lockDataDir(opts.dataDir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()

	envPath := filepath.Join(opts.dataDir, "stack.env")
	if err := removeIfPresent(envPath); err != nil {
		return err
	}
	ports, err := openPortBook(filepath.Join(opts.dataDir, "ports.json"))
	if err != nil {
		return err
	}
	defer ports.release()

	s := &stack{opts: opts, ports: ports}
	if err := s.plan(ctx); err != nil {
		return err
	}
	defer s.stop()
	if err := s.start(ctx); err != nil {
		return err
	}
	control, err := listenForActions(ctx, dir, s)
	if err != nil {
		return err
	}
	defer func() { _ = control.Close() }()

	if err := replaceFile(envPath, []byte(strings.Join(s.env, "\n")+"\n")); err != nil {
		return err
	}
	// The only line on standard output: a parent program waits for it.
	fmt.Println("Ready. Connection settings are in", envPath)
	<-ctx.Done()
	return removeIfPresent(envPath)
}

// plan picks ports and prepares the files of every server that the options ask for.
func (s *stack) plan(ctx context.Context) error {
	if !s.opts.brokerOnly {
		servers, db, err := s.planPostgres(ctx)
		if err != nil {
			return err
		}
		if !s.opts.databaseOnly {
			temporal, err := s.planTemporal(db)
			if err != nil {
				return err
			}
			servers = append(servers, temporal...)
		}
		s.chains = append(s.chains, servers)
	}
	if !s.opts.noBroker && !s.opts.databaseOnly {
		rocketMQ, err := s.planRocketMQ(ctx)
		if err != nil {
			return err
		}
		s.chains = append(s.chains, rocketMQ)
	}
	return s.ports.save()
}

func (s *stack) start(ctx context.Context) error {
	group, startCtx := errgroup.WithContext(ctx)
	for _, servers := range s.chains {
		group.Go(func() error {
			for _, srv := range servers {
				go srv.supervise(ctx)
				if err := srv.resume(startCtx); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *stack) stop() {
	slog.Info("stopping")
	// A server may need those before it in order to stop cleanly.
	for _, srv := range slices.Concat(s.chains...) {
		srv.thaw()
	}
	var wg sync.WaitGroup
	for _, servers := range s.chains {
		wg.Go(func() {
			for _, srv := range slices.Backward(servers) {
				srv.stop()
			}
		})
	}
	wg.Wait()
}

func (s *stack) find(name string) (*server, error) {
	var names []string
	for _, srv := range slices.Concat(s.chains...) {
		if srv.name == name {
			return srv, nil
		}
		names = append(names, srv.name)
	}
	return nil, fmt.Errorf("this stack has no server %q; it runs %s", name, strings.Join(names, ", "))
}

func (s *stack) export(key, value string) {
	s.env = append(s.env, key+"="+value)
}

func (s *stack) logPath(name string) string {
	return filepath.Join(s.opts.dataDir, "logs", name+".log")
}

// lockDataDir creates the directory and holds it until the file is closed or
// the process ends, however it ends.
func lockDataDir(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Join(path, "logs"), 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another reprise-stack is running in %s; stop it or choose another --data-dir", path)
		}
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return dir, nil
}

// replaceFile writes a private file that readers see whole or not at all.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
